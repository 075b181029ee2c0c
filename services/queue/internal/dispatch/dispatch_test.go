package dispatch

import (
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

const quarter = 15 * time.Minute

func expectTimes(t *testing.T, n *node, want ...trigger.Instant) {
	t.Helper()
	if got := n.times(); !slices.Equal(got, want) {
		clock := func(times []trigger.Instant) (text []string) {
			for _, at := range times {
				text = append(text, at.Time().Format("Jan 2 15:04:05.000"))
			}
			return text
		}
		t.Errorf("ran at %v, want %v", clock(got), clock(want))
	}
}

// 100 nodes, from 13:00, every 15 minutes for 10 days. Two are offline at 13:15 and back at 13:18.
func TestHundredNodesForTenDays(t *testing.T) {
	start := at(13, 0)
	s := every(1, quarter, start, 10*day)
	for i := range 100 {
		n, offset := newNode(at(12, 0), s), time.Duration(0)
		n.takes = time.Duration(1+i) * time.Second
		if n.stay(at(13, 10)); i < 2 {
			[]func(trigger.Instant){n.offline, n.asleep}[i](at(13, 18))
			offset = 3 * time.Minute
		}
		n.stay(start.Add(20 * day))

		if len(n.runs) != 960 || len(n.closed) != 0 {
			t.Fatalf("node %d: %d runs and %d closed, want 960 and none", i, len(n.runs), len(n.closed))
		}
		for k, got := range n.runs {
			round := start.Add(time.Duration(k) * quarter)
			ranAt, due := round.Add(offset), round.Add(offset)
			if k == 0 {
				ranAt = round
			}
			if k <= 1 {
				due = round
			}
			if got.Round != round || got.at != ranAt || got.Due != due || got.Missed != 0 {
				t.Fatalf("node %d, run %d: got %+v, want round %d, due %d, at %d", i, k, got, round, due, ranAt)
			}
		}
	}
}

func TestThreeDaysAwayGiveOneRun(t *testing.T) {
	n := newNode(at(8, 0), every(1, day, at(9, 0), 0))
	n.stay(at(17, 0))
	n.asleep(at(3*24+10, 30))
	n.stay(at(5*24, 0))
	expectTimes(t, n, at(9, 0), at(3*24+10, 30), at(4*24+10, 30))
	if got := n.runs[1]; got.Missed != 2 || got.Round != at(3*24+9, 0) {
		t.Errorf("got %+v, want the fourth day's round with 2 missed", got)
	}
}

func TestTwelveHourOutageGivesOneRunAndMovesNothing(t *testing.T) {
	n := newNode(at(0, 0), every(1, time.Minute, at(1, 0), 0))
	n.stay(at(1, 0).Add(30 * time.Second))
	n.outage(at(13, 0).Add(10*time.Second), 25*time.Second)
	n.stay(at(13, 2).Add(time.Second))
	expectTimes(t, n, at(1, 0), at(13, 0).Add(35*time.Second), at(13, 1), at(13, 2))
	if got := n.runs[1].Missed; got != 719 {
		t.Errorf("missed %d, want 719", got)
	}
}

func TestOnlyTheNodesOwnAbsenceMovesItsPhase(t *testing.T) {
	second := func(n int) time.Duration { return time.Duration(n) * time.Second }
	for name, c := range map[string]struct {
		happen func(*node)
		phase  time.Duration
	}{
		"a reconnect between due times": {func(n *node) { n.asleep(at(13, 14)) }, 0},
		"an outage over a due time":     {func(n *node) { n.outage(at(13, 20), second(5)) }, 0},
		"backoff after an outage":       {func(n *node) { n.outage(at(13, 14).Add(second(50)), second(30)) }, 0},
		"away long after an outage":     {func(n *node) { n.outage(at(13, 11), 9*time.Minute) }, 5 * time.Minute},
		"switched off during an outage": {func(n *node) { n.absence.Awake = at(13, 16); n.outage(at(13, 15), time.Minute) }, time.Minute},
		"left, and back during an outage": {func(n *node) {
			n.absence.Serving = at(13, 17)
			n.offline(at(13, 17).Add(second(5)))
		}, 0},
		"a slow query": {func(n *node) { n.takes = 20 * time.Minute; n.stay(at(13, 16)); n.takes = time.Second }, 0},
		"a reconnect during a slow query": {func(n *node) {
			n.takes = 20 * time.Minute
			n.stay(at(13, 31))
			n.takes = time.Second
			n.offline(at(13, 32))
		}, 0},
		"killed during its run": {func(n *node) {
			n.stay(at(13, 15) + 1)
			n.running, n.holdings[1] = nil, Holding{Run: n.holdings[1].Run, State: Interrupted, Proven: true}
			n.asleep(at(13, 16))
		}, 0},
		"a run sent into a dead link": {func(n *node) {
			before := n.holdings[1]
			n.stay(at(13, 15) + 1)
			n.running, n.holdings[1], n.now = nil, before, at(13, 15).Add(second(40))
			n.offline(at(13, 18))
		}, 3 * time.Minute},
		"a wiped store": {func(n *node) {
			n.offline(at(13, 18))
			n.stay(at(13, 20))
			clear(n.stored)
			n.outage(at(13, 20), 0)
		}, 3 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(at(12, 0), every(1, quarter, at(13, 0), 0))
			n.stay(at(13, 10))
			c.happen(n)
			n.stay(at(15, 14))
			if got := n.runs[len(n.runs)-1]; got.at != at(15, 0).Add(c.phase) {
				t.Errorf("runs %v after the round, want %v", got.at.Sub(at(15, 0)), c.phase)
			}
		})
	}
}

func TestADeadLinkMovesTheRunsThatWaitedForASlotToo(t *testing.T) {
	n := newNode(at(12, 0), every(1, quarter, at(13, 0), 0), every(2, quarter, at(13, 0), 0))
	n.slots = 1
	n.connect()
	n.stay(at(13, 10))
	before := n.holdings[1]
	n.stay(at(13, 15) + 1)
	n.running, n.holdings[1], n.now = nil, before, at(13, 15).Add(30*time.Second)
	n.asleep(at(13, 18))
	n.stay(at(13, 20))
	if n.stored[1].Phase != 3*time.Minute || n.stored[2].Phase != 3*time.Minute {
		t.Errorf("the cursors are %v, want both 3 minutes late", n.stored)
	}
}

func TestWaitingForASlotMovesNothingAndStarvesNobody(t *testing.T) {
	n := newNode(at(12, 0), every(1, time.Minute, at(13, 0), 0), every(2, time.Minute, at(13, 0), 0), every(3, time.Hour, at(13, 0), 0))
	n.slots, n.takes = 1, 90*time.Second
	n.connect()
	n.stay(at(13, 1))
	n.offline(at(13, 1).Add(time.Second))
	n.stay(at(13, 7))
	var order []ids.Schedule
	for _, run := range n.runs {
		if order = append(order, run.Schedule); run.Phase != 0 {
			t.Errorf("%+v has a phase", run)
		}
	}
	if want := []ids.Schedule{1, 2, 3, 1, 2}; !slices.Equal(order, want) {
		t.Errorf("ran %v, want %v", order, want)
	}
}

func TestANewNodeRunsAtOnceAndThenAtTheUsualTimes(t *testing.T) {
	n := newNode(at(14, 7), every(1, quarter, at(13, 0), 0))
	n.stay(at(14, 31))
	expectTimes(t, n, at(14, 7), at(14, 15), at(14, 30))
	if got := n.runs[0]; got.Missed != 0 || got.Round != at(14, 0) || got.Due != at(14, 7) {
		t.Errorf("got %+v, want round 14:00, due at 14:07, none missed", got)
	}
}

func TestAStartInThePastCountsNoMisses(t *testing.T) {
	s := every(1, quarter, at(1, 0), 0)
	s.Entered = at(14, 7)
	n := newNode(at(0, 0))
	n.schedules = []*Duty{s}
	n.asleep(at(14, 9))
	n.stay(at(14, 16))
	expectTimes(t, n, at(14, 9), at(14, 15))
	if n.runs[0].Missed != 0 {
		t.Errorf("missed %d, want 0", n.runs[0].Missed)
	}
}

func TestANodeThatReturnsAfterTheEndGetsNothing(t *testing.T) {
	s := every(1, quarter, at(13, 0), time.Hour)
	n := newNode(at(12, 0), s)
	n.stay(at(13, 10))
	swept, _ := n.sweep(s)
	n.asleep(at(14, 0))
	n.stay(at(20, 0))
	expectTimes(t, n, at(13, 0))
	want := Run{Schedule: 1, Round: at(13, 45), Due: at(13, 45), Missed: 2}
	if swept != want || !slices.Equal(n.closed, []Run{want}) {
		t.Errorf("the sweep closes %+v and the session %+v, want %+v", swept, n.closed, want)
	}
	if run, owed := newNode(at(14, 0), s).sweep(s); owed {
		t.Errorf("a node that enrolled after the end owes %+v", run)
	}
}

func TestOnceRunsOnceWheneverTheNodeCan(t *testing.T) {
	s := duty(1, trigger.Once(at(13, 0)), at(12, 0), at(13, 0).Add(day))
	n := newNode(at(11, 0), s)
	n.stay(at(12, 30))
	n.asleep(at(30, 0))
	n.stay(at(31, 0))
	n.asleep(at(32, 0))
	n.stay(at(99, 0))
	expectTimes(t, n, at(30, 0))
	if got := n.runs[0].Run; got != (Run{Schedule: 1, Round: at(13, 0), Due: at(13, 0)}) {
		t.Errorf("got %+v", got)
	}
}

func TestADeathBetweenDispatchAndSaveRepeatsNothing(t *testing.T) {
	n := newNode(at(12, 0), every(1, quarter, at(13, 0), 0))
	n.takes = time.Minute
	n.stay(at(13, 0) + 1)
	n.outage(at(13, 0).Add(time.Second), time.Second)
	n.stay(at(13, 31))
	expectTimes(t, n, at(13, 0), at(13, 15), at(13, 30))
}

func TestAnInterruptedRunRestoresALostCursor(t *testing.T) {
	n := newNode(at(12, 0), every(1, quarter, at(13, 0), 0))
	n.stay(at(13, 45) + 1)
	n.running, n.holdings[1] = nil, Holding{Run: n.holdings[1].Run, State: Interrupted, Proven: true}
	clear(n.stored)
	n.outage(at(14, 16), 0)
	n.stay(at(14, 17))
	if got := n.runs[len(n.runs)-1]; got.Round != at(14, 15) || got.Missed != 2 {
		t.Errorf("got %+v, want round 14:15 with 13:45 and 14:00 missed", got)
	}
}

func TestAnUnprovenHoldingMovesNoCursor(t *testing.T) {
	n := newNode(at(12, 0), every(1, quarter, at(13, 0), 0))
	n.holdings[1] = Holding{Run: Run{Schedule: 1, Round: at(23, 0), Phase: time.Minute}, State: Acknowledged}
	n.connect()
	n.stay(at(13, 1))
	expectTimes(t, n, at(13, 0))
}

func TestDeletionCancelsOnceAndALeaseRunsOut(t *testing.T) {
	s := every(1, quarter, at(13, 0), 0)
	q, _ := Resume([]Duty{*s, *every(2, day, at(20, 0), 0)}, &Return{Node: alone(1)}, at(12, 0))
	q.Plan(at(13, 0))
	deleted := every(1, quarter, at(13, 0), time.Minute)
	deleted.Deleted = true
	if q.Set(*deleted, at(13, 1)); !q.Drop(2) || q.Drop(2) {
		t.Error("schedule 2 must be dropped once")
	}
	if plan := q.Plan(at(13, 1)); !slices.Equal(plan.Cancel, []Stop{{Run{Schedule: 1, Round: at(13, 0)}, Deleted}}) || plan.Wake != at(14, 2) {
		t.Errorf("got %+v, want the run cancelled and a wake at its lease's end", plan)
	}
	if !q.Heard(1, at(13, 0), at(14, 1)) || q.Heard(1, at(13, 15), at(14, 1)) {
		t.Error("only the run in flight may be heard of")
	}
	if plan := q.Plan(at(14, 2)); len(plan.Cancel) != 0 || plan.Overdue {
		t.Errorf("got %+v, want nothing", plan)
	}
	if !q.Plan(at(14, 3)).Overdue {
		t.Error("the lease never ran out")
	}
}
