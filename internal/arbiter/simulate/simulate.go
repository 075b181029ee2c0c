// Package simulate plays a load through the arbiter's own decisions, in simulated time.
package simulate

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/trigger"
)

// The limits of a load.
const (
	MaxRuns    = 1_000_000
	MaxBunches = 10_000
	// maxWork bounds the looks at bunches and runs, which the time taken follows.
	maxWork = 20_000_000
	// MaxTime bounds a bunch's arrival and its run time, and horizon the whole, so that no time overflows.
	MaxTime = 365 * 24 * time.Hour
	horizon = 100 * MaxTime
)

// ErrTooLong refuses a load that has too many steps.
var ErrTooLong = errors.New("the load takes too many steps to simulate: use fewer bunches or runs, or longer increment intervals")

// ErrTooLate refuses a load that ends too late.
var ErrTooLate = errors.New("the load takes more than 100 years: use fewer or shorter runs, or a larger budget")

// Load is the work to play.
type Load struct {
	// Start matters only to daily schedules.
	Start time.Time
	// Slots, if above 0, puts each bunch's first run on one node, its second on another and so on,
	// and gives each node that many slots. Otherwise every run has a node to itself.
	Slots   int
	Bunches []Bunch
}

// Bunch has a name of its own, at least one run, and a run time of at least a millisecond.
type Bunch struct {
	arbiter.Who
	Arrives time.Duration
	Runs    int
	RunTime time.Duration
}

// Outcome is what became of a bunch. Times count from the load's start.
type Outcome struct {
	Bunch
	// Started is when its first run first started.
	Started, Finished time.Duration
	// StartPriority is its priority at Started.
	StartPriority int64
	Preemptions   int64
	// PreemptedAt has each time at which any of its runs was preempted, once.
	PreemptedAt []time.Duration
	// Timeline has a point for each change of its phase or of the number of runs that execute.
	Timeline []Point
}

// Point is how a bunch stands from a time on.
type Point struct {
	At                  time.Duration
	Phase               arbiter.Phase
	Executing, Priority int64
}

// Run returns the outcomes in the order of the load's bunches. Messages and preemptions take no time.
func Run(policy *arbiter.Policy, load Load) ([]Outcome, error) {
	w := newWorld(policy, load, 1, func() time.Duration { return 0 })
	for w.left > 0 {
		if w.work > maxWork || !w.step() {
			return nil, ErrTooLong
		}
		if w.elapsed() > horizon {
			return nil, ErrTooLate
		}
		w.note()
	}
	return w.outcomes, nil
}

// byName numbers the bunches in the order of their names, which is how the last ties are broken.
func byName(bunches []Bunch) []int {
	order := make([]int, len(bunches))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(bunches[a].Name, bunches[b].Name) })
	return order
}

func (w *world) elapsed() time.Duration { return w.now.Sub(trigger.At(w.load.Start)) }

func (w *world) note() {
	for _, b := range w.decision.Bunches {
		o := &w.outcomes[w.order[b.Schedule]]
		point := Point{w.elapsed(), b.Phase, b.Counts.Executing(), b.Priority}
		if n := len(o.Timeline); b.Phase != arbiter.Idle && (n == 0 || o.Timeline[n-1].Phase != point.Phase || o.Timeline[n-1].Executing != point.Executing) {
			o.Timeline = append(o.Timeline, point)
		}
	}
}
