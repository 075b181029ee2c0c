package simulate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/trigger"
)

func randomCase(r *rand.Rand) (*arbiter.Policy, Load) {
	upTo := func(d time.Duration) time.Duration {
		return time.Duration(1+r.Int64N(d.Milliseconds())) * time.Millisecond
	}
	rate := func() arbiter.Rate {
		return arbiter.Rate{Increment: r.Int64N(3) * r.Int64N(60), Interval: s + upTo(3*s)}
	}
	p := &arbiter.Policy{Budget: 1 + r.Int64N(12), Untouchable: 50 + r.Int64N(400), Live: 40, MaxPreemptions: r.IntN(4), Members: map[string]arbiter.Member{}}
	for user := range 4 {
		g := &arbiter.Group{Base: 20 * r.Int64N(5)}
		for limit := r.Int64N(300); r.IntN(3) > 0; limit += r.Int64N(300) {
			g.Standard = append(g.Standard, arbiter.Standard{Limit: limit, Queued: rate(), Scheduled: rate()})
		}
		if r.IntN(3) == 0 {
			change := func(at time.Duration) arbiter.Change {
				rule := trigger.Every(24*time.Hour, trigger.Instant(0).Add(at))
				return arbiter.Change{At: trigger.NewRounds([]trigger.Span{{Rule: rule, Until: trigger.Never}}, nil, 0, trigger.Never), By: r.Int64N(300) - 150, Limit: 400}
			}
			g.Daily = [][]arbiter.Change{{change(upTo(15 * s)), change(15*s + upTo(15*s))}}
		}
		p.Default, p.Members[fmt.Sprint(user)] = g, arbiter.Member{Group: g, Extra: r.Int64N(2)}
	}
	load := Load{Start: time.Unix(48*3600, 0), Slots: r.IntN(3)}
	for i := range 1 + r.IntN(8) {
		b := bunch(fmt.Sprint(i), fmt.Sprint(r.IntN(5)), upTo(20*s)*time.Duration(r.IntN(2)), 1+r.IntN(10), upTo(8*s))
		b.Live, b.Urgent = r.IntN(4) == 0, r.IntN(12) == 0
		load.Bunches = append(load.Bunches, b)
	}
	return p, load
}

// watcher checks a world from outside: by what its nodes do, and not by the pools' own counts.
type watcher struct {
	*world
	t     *testing.T
	seed  uint64
	nodes []*node
}

func watch(t *testing.T, seed uint64, w *world) *watcher {
	c := &watcher{world: w, t: t, seed: seed}
	w.onNode = func(n *node) { c.nodes = append(c.nodes, n) }
	w.onPreempt = func(r *arbiter.Run) {
		if r.Priority() >= w.policy.Untouchable {
			c.fail("a run of priority %d was preempted", r.Priority())
		}
	}
	return c
}

func (c *watcher) fail(format string, args ...any) {
	c.t.Helper()
	c.t.Fatalf("seed %d, at %v: %s", c.seed, c.elapsed(), fmt.Sprintf(format, args...))
}

// check reports whether capacity idles that a run could use, and whether one waits that could preempt.
func (c *watcher) check() (idle, inverted bool) {
	c.t.Helper()
	executing, highestStartable, lowestPreemptible := int64(0), int64(-1<<60), int64(1<<60)
	for _, n := range c.nodes {
		busy, highest, lowest := 0, int64(-1<<60), int64(1<<60)
		for _, j := range n.jobs {
			if j.try%2 == 0 {
				highest = max(highest, j.Priority())
			} else if busy++; j.try/2 < c.policy.MaxPreemptions && j.Priority() < c.policy.Untouchable && j.State() != arbiter.Pinned {
				lowest = min(lowest, j.Priority())
			}
		}
		if busy > n.Slots {
			c.fail("a node executes %d runs", busy)
		} else if busy < n.Slots {
			highestStartable = max(highestStartable, highest)
		}
		executing, lowestPreemptible, inverted = executing+int64(busy), min(lowestPreemptible, lowest), inverted || highest > lowest
	}
	if executing > c.policy.Budget {
		c.fail("%d runs execute on a budget of %d", executing, c.policy.Budget)
	}
	return executing < c.policy.Budget && highestStartable > -1<<60, inverted || highestStartable > lowestPreemptible
}

func (c *watcher) finish() (preemptions int64) {
	c.t.Helper()
	for _, o := range c.outcomes {
		if preemptions += o.Preemptions; c.left > 0 || o.Finished < o.Arrives+o.RunTime || o.Preemptions > int64(o.Runs*c.policy.MaxPreemptions) {
			c.fail("%d runs are left, and %+v", c.left, o)
		}
	}
	return preemptions
}

func TestOneReplicaKeepsEveryRuleAtEveryMoment(t *testing.T) {
	var preemptions int64
	for seed := range uint64(1500) {
		p, load := randomCase(rand.New(rand.NewPCG(seed, 0)))
		c := watch(t, seed, newWorld(p, load, 1, func() time.Duration { return 0 }))
		for c.left > 0 && c.elapsed() < time.Hour && c.step() {
			if idle, inverted := c.check(); idle || inverted {
				c.fail("idle capacity: %v; higher work waits: %v", idle, inverted)
			}
		}
		preemptions += c.finish()
	}
	if preemptions < 3000 {
		t.Errorf("only %d preemptions were tried", preemptions)
	}
}

// network carries each replica's messages late and in order, and loses them when the leader changes.
type network struct {
	*world
	r        *rand.Rand
	up, down []trigger.Instant
	joined   []bool
}

func (n *network) send(line *trigger.Instant, arrive func()) {
	leader := n.arbiter
	*line = max(*line, n.now.Add(n.lag()))
	n.events.add(*line, func() {
		if n.arbiter == leader {
			arrive()
		}
	})
}

func (n *network) exchange() {
	for i, pool := range n.replicas {
		report, first := pool.Report(), !n.joined[i]
		n.joined[i] = true
		n.send(&n.up[i], func() {
			if first {
				n.arbiter.Join(arbiter.Replica(i), []arbiter.Replica{0, 1, 2}[:len(n.replicas)], n.now)
			}
			n.arbiter.Report(arbiter.Replica(i), report, n.now)
		})
	}
	n.decision = n.arbiter.Decide(n.policy, n.now)
	for i, pool := range n.replicas {
		if grant, ok := n.decision.Grants[arbiter.Replica(i)]; ok {
			n.send(&n.down[i], func() {
				pool.Rank(grant, n.policy, n.now)
				n.obey()
			})
		}
	}
}

func TestReplicasKeepTheBudgetThroughLateMessagesAndNewLeaders(t *testing.T) {
	const tick, patience = 50 * time.Millisecond, 3 * s
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 1))
		p, load := randomCase(r)
		replicas := 2 + r.IntN(2)
		c := watch(t, seed, newWorld(p, load, replicas, func() time.Duration { return time.Duration(1+r.IntN(100)) * time.Millisecond }))
		n := &network{c.world, r, make([]trigger.Instant, replicas), make([]trigger.Instant, replicas), make([]bool, replicas)}
		// Each end of a run leaves room for a moment, so the clocks restart with it.
		for left, lastFull, lastInOrder := 0, c.now, c.now; c.left > 0 && c.elapsed() < time.Hour; c.now = c.now.Add(tick) {
			if r.IntN(150) == 0 {
				c.arbiter = arbiter.New(slices.Clone(c.decision.Bunches), c.now)
				clear(n.joined)
			}
			c.advance(func() {})
			n.exchange()
			idle, inverted := c.check()
			if !idle || left != c.left {
				lastFull = c.now
			}
			if !inverted || left != c.left {
				lastInOrder = c.now
			}
			if left = c.left; c.now.Sub(min(lastFull, lastInOrder)) > patience {
				c.fail("capacity has idled for %v, and higher work has waited for %v", c.now.Sub(lastFull), c.now.Sub(lastInOrder))
			}
		}
		c.finish()
	}
}
