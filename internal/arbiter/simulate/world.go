package simulate

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

// world is an arbiter, queue replicas and their nodes.
type world struct {
	policy *arbiter.Policy
	load   Load
	// lag is how long the next node takes to stop a run.
	lag func() time.Duration

	now      trigger.Instant
	events   events
	arbiter  *arbiter.Arbiter
	decision arbiter.Decision
	replicas []*arbiter.Pool
	shared   []*node
	woken    []*node
	made     int // nodes

	order    []int // from a bunch's id to its index
	outcomes []Outcome
	left     int
	// work counts each look at a bunch or at a run.
	work int
	// onPreempt, if set, sees each run that is told to stop.
	onPreempt func(*arbiter.Run)
	// onNode, if set, sees each new node.
	onNode func(*node)
}

type node struct {
	arbiter.Node
	jobs  []*job
	woken bool
}

type job struct {
	*arbiter.Run
	outcome *Outcome
	// try counts its starts and stops, so it is odd while it executes.
	try      int
	stopping bool
}

func newWorld(policy *arbiter.Policy, load Load, replicas int, lag func() time.Duration) *world {
	start := trigger.At(load.Start)
	w := &world{policy: policy, load: load, lag: lag, now: start, arbiter: arbiter.New(nil, start), order: byName(load.Bunches)}
	for range replicas {
		w.replicas = append(w.replicas, arbiter.NewPool(policy, start, func() {}))
	}
	w.outcomes = make([]Outcome, len(load.Bunches))
	for id, i := range w.order {
		w.outcomes[i], w.left = Outcome{Bunch: load.Bunches[i], Started: -1}, w.left+load.Bunches[i].Runs
		w.events.add(start.Add(load.Bunches[i].Arrives), func() { w.arrive(ids.Schedule(id), &w.outcomes[i]) })
	}
	return w
}

func (w *world) newNode() *node {
	n := &node{Node: arbiter.Node{Pool: w.replicas[w.made%len(w.replicas)], Slots: max(w.load.Slots, 1), Yields: true}}
	w.made++
	n.Wake = func() {
		if !n.woken {
			n.woken, w.woken = true, append(w.woken, n)
		}
	}
	if w.onNode != nil {
		w.onNode(n)
	}
	return n
}

func (w *world) arrive(id ids.Schedule, o *Outcome) {
	for i := range o.Runs {
		if w.load.Slots == 0 {
			w.shared, i = w.shared[:0], 0
		}
		if i == len(w.shared) {
			w.shared = append(w.shared, w.newNode())
		}
		n := w.shared[i]
		n.jobs = append(n.jobs, &job{Run: n.Add(arbiter.Key{Schedule: id}, &o.Who, w.now), outcome: o})
		n.Wake()
	}
}

// step goes to the next time at which anything happens, and plays it out. It reports false if
// there is none.
func (w *world) step() bool {
	next := min(w.events.next(), w.nextChange())
	if next >= trigger.Never {
		return false
	}
	w.now = next
	w.advance(w.exchange)
	w.exchange() // for the arbiter to know the phases from here on
	return true
}

// advance plays out the present. All that happens at one time is ranked before any of it starts.
func (w *world) advance(exchange func()) {
	for moved := true; moved; moved = len(w.woken) > 0 || w.events.next() <= w.now {
		w.events.play(w.now)
		exchange()
		w.obey()
		for _, r := range w.replicas {
			r.Preempt(w.now, false)
		}
	}
}

// exchange is the round of messages with the one replica, which takes no time.
func (w *world) exchange() {
	pool := w.replicas[0]
	w.arbiter.Report(0, pool.Report(), w.now)
	w.decision = w.arbiter.Decide(w.policy, w.now)
	w.work += 1 + len(w.decision.Bunches)
	pool.Rank(w.decision.Grants[0], w.policy, w.now)
}

// nextChange is when time alone next changes a priority.
func (w *world) nextChange() trigger.Instant {
	next := trigger.Never
	for _, b := range w.decision.Bunches {
		if d := w.policy.NextRaise(&b.Who, b.Age, b.Phase); d != arbiter.Forever {
			next = min(next, w.now.Add(d))
		}
		for _, daily := range w.policy.Member(b.User).Daily {
			for i := 0; i < len(daily) && b.Phase != arbiter.Idle; i++ {
				next = min(next, daily[i].At.After(w.now))
			}
		}
	}
	return next
}

// obey has the woken nodes arrange their slots, and start and stop what they are told to.
func (w *world) obey() {
	for i := 0; i < len(w.woken); i++ {
		n := w.woken[i]
		n.woken, w.work = false, w.work+len(n.jobs)
		n.Arrange(w.now)
		for _, j := range n.jobs {
			switch state := j.State(); {
			case state == arbiter.Leaving && !j.stopping:
				w.stop(n, j)
			case (state == arbiter.Running || state == arbiter.Pinned) && j.try%2 == 0:
				w.start(n, j)
			}
		}
	}
	w.woken = w.woken[:0]
}

func (w *world) start(n *node, j *job) {
	if j.try++; j.outcome.Started < 0 {
		j.outcome.Started, j.outcome.StartPriority = w.elapsed(), j.Priority()
	}
	try := j.try
	w.events.add(w.now.Add(j.outcome.RunTime), func() {
		if j.try == try {
			j.try, j.outcome.Finished, w.left = try+1, w.elapsed(), w.left-1
			n.Remove(j.Run)
			n.jobs = slices.DeleteFunc(n.jobs, func(other *job) bool { return other == j })
			n.Wake()
		}
	})
}

func (w *world) stop(n *node, j *job) {
	if j.stopping = true; w.onPreempt != nil {
		w.onPreempt(j.Run)
	}
	try := j.try
	w.events.add(w.now.Add(w.lag()), func() {
		if j.try == try { // or it has finished meanwhile
			j.try, j.stopping, j.outcome.Preemptions = try+try%2, false, j.outcome.Preemptions+1
			if times := j.outcome.PreemptedAt; len(times) == 0 || times[len(times)-1] < w.elapsed() {
				j.outcome.PreemptedAt = append(j.outcome.PreemptedAt, w.elapsed())
			}
			n.Yielded(j.Run)
			n.Wake()
		}
	})
}
