package dispatch

import (
	"slices"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/trigger"
)

// A link takes up to DeadLink to be found dead, which is too long for a frozen node to hold budget
// that others wait for. These find that out sooner, and need the pool's lock.

// probe asks after a node that has held runs in silence, if anything waits for the budget.
func (q *Queue) probe(plan *Plan, now trigger.Instant) {
	if !q.node.Yields || !slices.ContainsFunc(q.flights, func(f flight) bool { return f.state != answered }) {
		return
	}
	if q.probed == 0 && now.Sub(q.heard) >= arbiter.Disobedience && (q.node.Pool.Contended() || q.node.Pool.Grant().Floor != nil) {
		q.probed, plan.Probe = now, true
	}
	next := max(q.heard, q.probed).Add(arbiter.Disobedience)
	if next <= now {
		next = now.Add(arbiter.Disobedience)
	}
	plan.Wake = min(plan.Wake, next)
}

func (q *Queue) silent(now trigger.Instant) bool {
	return q.probed != 0 && now.Sub(q.probed) >= arbiter.Disobedience
}

// lapse frees the budget of a node that has left a probe unanswered, and counts it again once the
// node has spoken.
func (q *Queue) lapse(now trigger.Instant) {
	silent := q.silent(now)
	for i := range q.flights {
		f := &q.flights[i]
		if state := f.seat.State(); silent && (state == arbiter.Running || state == arbiter.Pinned) {
			f.lapsed = true
			q.node.Release(f.seat)
		} else if f.lapsed && !silent && f.state != answered {
			f.lapsed = false
			q.node.Adopt(f.seat)
		}
	}
}
