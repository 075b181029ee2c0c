package arbiter

import (
	"cmp"

	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

// Key names a bunch.
type Key struct {
	Schedule ids.Schedule
	Round    trigger.Instant
}

// State is where a run stands.
type State int

// The states. The three from Running to Leaving take budget, and those from Running on a slot.
const (
	// Blocked waits for a slot on its node.
	Blocked State = iota
	// Waiting has a slot free for it, and waits for the budget.
	Waiting
	Running
	// Pinned is Running, and cannot be preempted.
	Pinned
	// Leaving has been told to stop, or its node has just gone.
	Leaving
	// Spent has been answered, or its node is silent.
	Spent
	states
)

// Counts are runs by state.
type Counts [states]int64

// Executing is the number that take budget.
func (c *Counts) Executing() int64 { return c[Running] + c[Pinned] + c[Leaving] }

func (c *Counts) any() bool { return c.Executing()+c[Blocked]+c[Waiting] > 0 }

func (c *Counts) add(other *Counts) {
	for state := range c {
		c[state] += other[state]
	}
}

// Demand is a bunch's runs on connected nodes.
type Demand struct {
	Key
	Who
	Counts      Counts
	Preemptions int64
	PreemptedBy string
}

// Bunch is a demand with its rank.
type Bunch struct {
	Demand
	Age
	Priority int64
}

// compare puts the foremost first.
func (b *Bunch) compare(other *Bunch) int {
	if b.Priority != other.Priority {
		return cmp.Compare(other.Priority, b.Priority)
	}
	return cmp.Or(cmp.Compare(other.Queued, b.Queued), cmp.Compare(b.Round, other.Round), cmp.Compare(b.Schedule, other.Schedule))
}
