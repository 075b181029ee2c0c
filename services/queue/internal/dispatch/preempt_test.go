package dispatch

import (
	"testing"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

func liveAt(id ids.Schedule, start trigger.Instant) Duty {
	live := duty(id, trigger.Once(start), start, at(23, 0))
	live.Who.Name, live.Who.Live = "hunt", true
	return *live
}

// busy has its one slot taken by the round of 13:00, with that of 12:00 missed.
func busy(t *testing.T, r *Return) (*Queue, Run) {
	r.Node = alone(1)
	r.Node.Yields = true
	s := every(1, quarter*4, at(12, 0), 0)
	s.CatchUp = Keep
	q, _ := Resume([]Duty{*s}, r, at(13, 0))
	run := Run{Schedule: 1, Round: at(13, 0), Due: at(13, 0), Missed: 1}
	if started := q.Plan(at(13, 0)).Start; len(r.Holdings) == 0 && (len(started) != 1 || started[0].Run != run) {
		t.Fatalf("got %+v, want %+v", started, run)
	}
	return q, run
}

func TestAPreemptedRunIsHandedOutAgainAndThenLeftAlone(t *testing.T) {
	_, first := busy(t, new(Return))
	for _, holdings := range []map[ids.Schedule]Holding{nil, {1: {Run: first, State: Held, Proven: true}}} {
		q, run := busy(t, &Return{Holdings: holdings})
		if holdings == nil && q.Yield(1, at(13, 0)) {
			t.Error("a node gave back a run unasked")
		}
		q.Set(liveAt(2, at(13, 1)), at(13, 1))
		if plan := q.Plan(at(13, 1)); len(plan.Preempt) != 1 || plan.Preempt[0].By != "hunt" || len(plan.Start) != 0 {
			t.Fatalf("got %+v, want only a preemption", plan)
		}
		if !q.Yield(1, at(13, 1)) {
			t.Fatal("the yield was refused")
		}
		if plan := q.Plan(at(13, 1)); len(plan.Start) != 1 || plan.Start[0].Schedule != 2 || plan.Start[0].Priority != 1 {
			t.Fatalf("got %+v, want the live query", plan)
		}
		q.Answer(2)
		q.Settle(2)
		if plan := q.Plan(at(13, 2)); len(plan.Start) != 1 || plan.Start[0].Run != run {
			t.Fatalf("got %+v, want %+v again", plan, run)
		}
		if q.Set(liveAt(3, at(13, 3)), at(13, 3)); len(q.Plan(at(13, 3)).Preempt) != 0 {
			t.Error("it was preempted more often than the policy allows")
		}
	}
}

func TestAResultThatCrossesAPreemptionStands(t *testing.T) {
	q, run := busy(t, new(Return))
	q.Set(liveAt(2, at(13, 1)), at(13, 1))
	q.Plan(at(13, 1))
	if cursor, _ := q.Answer(1); cursor.Round != run.Round {
		t.Errorf("the cursor is %+v", cursor)
	}
	q.Settle(1)
	if plan := q.Plan(at(13, 1)); len(plan.Start) != 1 || plan.Start[0].Schedule != 2 {
		t.Errorf("got %+v, want the live query", plan)
	}
}

func TestAClosedQueueHoldsItsBudgetForAMomentAndThenNothing(t *testing.T) {
	r := new(Return)
	q, _ := busy(t, r)
	q.Set(*every(2, day, at(13, 1), 0), at(13, 1))
	q.Plan(at(13, 1))
	q.Close(at(13, 2))
	q.Answer(1)
	q.Settle(1)
	pool := r.Node.Pool
	if pool.Preempt(at(13, 2), false); len(pool.Report().Demands) != 1 {
		t.Errorf("it has %+v, want the run that executes", pool.Report())
	}
	pool.Preempt(at(13, 2).Add(arbiter.Disobedience), false)
	if pool.Report(); !pool.Empty() {
		t.Errorf("it still has %+v", pool.Report())
	}
}

func TestOnlyANodeThatIgnoresAProbeLosesItsBudget(t *testing.T) {
	r := new(Return)
	q, _ := busy(t, r)
	pool := r.Node.Pool
	if q.Plan(at(13, 1)).Probe {
		t.Error("it was probed while nothing waited")
	}
	pool.Rank(arbiter.Grant{Share: 1}, &arbiter.Policy{Default: new(arbiter.Group)}, at(13, 1))
	other, _ := Resume([]Duty{*every(2, day, at(13, 1), 0)}, &Return{Node: &arbiter.Node{Pool: pool, Slots: 1, Wake: func() {}}}, at(13, 1))
	other.Plan(at(13, 1))
	for _, answers := range []bool{true, false} {
		asked := q.Plan(map[bool]trigger.Instant{true: at(13, 2), false: at(13, 3)}[answers])
		if answers {
			q.Alive(asked.Wake - 1)
		}
		lapsed := q.Plan(asked.Wake)
		if started := len(other.Plan(asked.Wake).Start) == 1; !asked.Probe || len(lapsed.Preempt) > 0 || started == answers {
			t.Errorf("probed: %v; answered: %v; the other node started: %v; and then %+v", asked.Probe, answers, started, lapsed)
		}
	}
	q.Alive(at(13, 4))
	if plan := q.Plan(at(13, 4)); len(plan.Preempt) > 0 || !pool.Contended() {
		t.Errorf("once it speaks again its run must count, and go on: %+v", plan)
	}
}

func TestANodeIsProbedForAnotherReplicasSakeAndGetsNothingWhileSilent(t *testing.T) {
	r := new(Return)
	q, _ := busy(t, r)
	r.Node.Slots = 2
	r.Node.Pool.Rank(arbiter.Grant{Share: 1, Floor: new(int64(0))}, &arbiter.Policy{Default: new(arbiter.Group)}, at(13, 1))
	if !q.Plan(at(13, 1)).Probe {
		t.Fatal("it was not probed")
	}
	if q.Set(*every(2, day, at(13, 2), 0), at(13, 2)); len(q.Plan(at(13, 2)).Start) != 0 {
		t.Error("a silent node was given a run")
	}
	r.Node.Pool.Rank(arbiter.Grant{Share: 2}, &arbiter.Policy{Default: new(arbiter.Group)}, at(13, 3))
	if q.Alive(at(13, 3)); len(q.Plan(at(13, 3)).Start) != 1 {
		t.Error("it got nothing once it spoke")
	}
}
