package arbiter

import "github.com/muster/muster/internal/trigger"

// Run is a run that is due on a connected node, from then until it is settled.
type Run struct {
	node        *Node
	bunch       *local
	state       State
	preemptions int
	// since is when it came due, and told when it was last told to stop.
	since, told trigger.Instant
	// Its neighbours in the bunch's ring of its state.
	older, newer *Run
}

// State is where it stands now.
func (r *Run) State() State { return r.state }

// Priority is that of its bunch.
func (r *Run) Priority() int64 { return r.bunch.Priority }

// PreemptedBy names the schedule that last preempted its bunch.
func (r *Run) PreemptedBy() string { return r.bunch.PreemptedBy }

// local is a bunch in one pool.
type local struct {
	Bunch
	// oldest is the run that has been longest in each state, in a ring with the others.
	oldest [states]*Run
}

func (b *local) push(r *Run) {
	b.Counts[r.state]++
	first := b.oldest[r.state]
	if first == nil {
		b.oldest[r.state], r.older, r.newer = r, r, r
		return
	}
	r.older, r.newer = first.older, first
	r.older.newer, first.older = r, r
}

func (b *local) remove(r *Run) {
	r.older.newer, r.newer.older = r.newer, r.older
	if b.Counts[r.state]--; b.Counts[r.state] == 0 {
		b.oldest[r.state] = nil
	} else if b.oldest[r.state] == r {
		b.oldest[r.state] = r.newer
	}
}

// runs appends those in a state, oldest first.
func (b *local) runs(into []*Run, state State) []*Run {
	r := b.oldest[state]
	for range b.Counts[state] {
		into, r = append(into, r), r.newer
	}
	return into
}
