package arbiter

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/trigger"
)

// Node is a connected node's runs. Its methods need the pool's lock, and take effect with Arrange.
type Node struct {
	Pool  *Pool
	Slots int
	// Yields is set if the node can give a run back. Otherwise its runs are pinned.
	Yields bool
	// Wake is called, under the lock, when a run of the node is to start or to stop.
	Wake func()

	runs   []*Run
	closed bool
}

// Add takes a run that has been due since then.
func (n *Node) Add(key Key, who *Who, since trigger.Instant) *Run {
	r := &Run{node: n, bunch: n.Pool.bunch(key, who), since: since}
	n.runs = append(n.runs, r)
	n.Pool.enter(r, Blocked)
	return r
}

// Adopt counts a run as executing whatever the budget says, since the node came with it.
func (n *Node) Adopt(r *Run) { n.Pool.start(r) }

// Pin keeps a run that is executing from being preempted.
func (n *Node) Pin(r *Run) {
	if r.state == Running {
		n.Pool.move(r, Pinned)
	}
}

// Release frees a run's budget. It keeps its slot until it is removed.
func (n *Node) Release(r *Run) { n.Pool.move(r, Spent) }

// Yielded puts a run that has stopped back in the queue.
func (n *Node) Yielded(r *Run) { n.Pool.move(r, Blocked) }

// Remove forgets a run in any state.
func (n *Node) Remove(r *Run) {
	n.Pool.leave(r)
	n.runs = slices.DeleteFunc(n.runs, func(other *Run) bool { return other == r })
}

// Close forgets all runs, since the node has gone. It goes on executing and may be back at once,
// so the budget that it holds stays taken for a moment.
func (n *Node) Close(now trigger.Instant) {
	for _, r := range n.runs {
		if r.state == Running || r.state == Pinned {
			r.told = now
			n.Pool.move(r, Leaving)
		} else if r.state != Leaving {
			n.Pool.leave(r)
		}
	}
	n.runs, n.closed = nil, true
}

// Arrange gives the node's slots to its foremost runs, and among equals to those due longest, so
// that none starves. The pool's Fill then starts those that it can.
func (n *Node) Arrange(now trigger.Instant) {
	slices.SortStableFunc(n.runs, func(a, b *Run) int {
		if a.bunch.Priority != b.bunch.Priority {
			return cmp.Compare(b.bunch.Priority, a.bunch.Priority)
		}
		return cmp.Compare(a.since, b.since)
	})
	p, free := n.Pool, n.Slots
	p.claims = slices.Grow(p.claims[:0], len(n.runs))[:len(n.runs)]
	for i, r := range n.runs {
		var one Counts
		if one[max(r.state, Waiting)] = 1; r.state >= Running {
			free--
		}
		p.claims[i] = claimOf(r.bunch.Priority, &one)
	}
	allot(p.claims, int64(n.Slots), p.moment.Untouchable, lowest)
	for i, r := range n.runs {
		switch c := &p.claims[i]; {
		case c.preempt > 0:
			p.preempt(r, n.runs[c.by].bunch.Name, now)
		case c.promised > 0 && free > 0:
			free--
			p.move(r, Waiting)
		case c.waiting > 0:
			p.move(r, Blocked)
		}
	}
}
