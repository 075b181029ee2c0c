package arbiter

import (
	"testing"
	"time"

	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

func livesFirst(budget int64) *Policy {
	return &Policy{Budget: budget, Untouchable: 100, Live: 1, MaxPreemptions: 3, Default: new(Group)}
}

// due gives a new node of the pool one run.
func due(p *Pool, schedule ids.Schedule, live, yields bool) *Run {
	n := &Node{Pool: p, Slots: 1, Yields: yields, Wake: func() {}}
	r := n.Add(Key{Schedule: schedule}, &Who{Live: live}, 0)
	n.Arrange(0)
	p.Fill(nil)
	return r
}

func poolOf(share int64) *Pool {
	p := NewPool(livesFirst(share), 0, func() {})
	p.Rank(Grant{Share: share}, livesFirst(share), 0)
	return p
}

func TestANodeThatDoesNotStopHoldsTheBudgetOnlyBriefly(t *testing.T) {
	p := poolOf(2)
	frozen, old := due(p, 1, false, true), due(p, 1, false, false)
	first, second := due(p, 2, true, true), due(p, 2, true, true)
	limit := trigger.Instant(0).Add(Disobedience)
	p.Preempt(0, false)
	if p.Preempt(limit-1, false); frozen.State() != Leaving || first.State() != Waiting {
		t.Fatalf("the frozen run is in state %d and the live one in %d", frozen.State(), first.State())
	}
	if p.Preempt(limit, false); first.State() != Running || second.State() != Waiting || old.State() != Pinned {
		t.Errorf("the live runs are in states %d and %d, and that of a node that cannot yield in %d", first.State(), second.State(), old.State())
	}
}

func TestALowerBudgetPreemptsOnlyForHigherWork(t *testing.T) {
	p, a := poolOf(3), New(nil, 0)
	exchange := func() (leaving int64) {
		a.Report(1, p.Report(), 0)
		p.Rank(a.Decide(livesFirst(2), 0).Grants[1], livesFirst(2), 0)
		p.Preempt(0, false)
		return p.total[Leaving]
	}
	for range 4 {
		due(p, 1, false, true)
	}
	if leaving := exchange(); leaving != 0 || p.Grant().Share != 2 {
		t.Fatalf("%d runs are leaving, and the share is %d", leaving, p.Grant().Share)
	}
	if due(p, 2, true, true); exchange() != 2 {
		t.Errorf("%d runs are leaving, want the excess and one more", p.total[Leaving])
	}
}

func TestANewArbiterWaitsForTheSharesThatMayBeInUse(t *testing.T) {
	a, start := New(nil, 0), trigger.Instant(0).Add(time.Hour)
	share := func(at trigger.Instant) int64 {
		a.Report(1, Report{Share: 4}, at)
		return a.Decide(livesFirst(10), at).Grants[1].Share
	}
	a.Join(1, []Replica{2}, start)
	if before, after := share(start.Add(Rejoin)-1), share(start.Add(Rejoin)); before != 4 || after != 10 {
		t.Errorf("the share is %d while the other replica may come, and then %d", before, after)
	}
}

func TestAReplicaPreemptsNothingWhileAnotherMayHaveBudgetToSpare(t *testing.T) {
	p := poolOf(1)
	p.Rank(Grant{Share: 1}, livesFirst(2), 0)
	low := due(p, 1, false, true)
	due(p, 2, true, true)
	if p.Preempt(0, false); low.State() != Running {
		t.Errorf("with an arbiter the low run is in state %d", low.State())
	}
	if p.Preempt(0, true); low.State() != Leaving {
		t.Errorf("with none it is in state %d", low.State())
	}
}

func TestFreedBudgetWaitsForHigherWorkOnAnotherReplica(t *testing.T) {
	policy, a, pools := livesFirst(1), New(nil, 0), []*Pool{poolOf(1), poolOf(0)}
	exchange := func() {
		for i, p := range pools {
			a.Report(Replica(i), p.Report(), 0)
		}
		for i, grant := range a.Decide(policy, 0).Grants {
			pools[i].Rank(grant, policy, 0)
			pools[i].Preempt(0, false)
		}
	}
	first, low, high := due(pools[0], 1, true, true), due(pools[0], 2, false, true), due(pools[1], 1, true, true)
	exchange()
	first.node.Remove(first)
	pools[0].Fill(nil)
	for range 2 {
		exchange()
	}
	if low.State() != Waiting || high.State() != Running {
		t.Errorf("the low run is in state %d and the high one in %d", low.State(), high.State())
	}
}
