package dispatch

import (
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/trigger"
)

// quarters has the rounds of every 15 minutes from 13:00, but for a pause, and some requested ones.
func quarters(paused, resumed trigger.Instant, requested ...trigger.Instant) *trigger.Rounds {
	rule := trigger.Every(quarter, at(13, 0))
	return trigger.NewRounds([]trigger.Span{{Rule: rule, From: at(13, 0), Until: paused}, {Rule: rule, From: resumed, Until: trigger.Never}},
		requested, 0, trigger.Never)
}

func daily(t *testing.T, clock string) trigger.Rule {
	pattern, err := trigger.ParseDaily(clock)
	if err != nil {
		t.Fatal(err)
	}
	return pattern.In(time.UTC)
}

func (n *node) missed() (missed []int64) {
	for _, h := range n.runs {
		missed = append(missed, h.Missed)
	}
	return missed
}

func expectMissed(t *testing.T, n *node, want ...int64) {
	t.Helper()
	if !slices.Equal(n.missed(), want) {
		t.Errorf("missed %v, want %v", n.missed(), want)
	}
}

func TestTheThreeWaysToCatchUp(t *testing.T) {
	for mode, want := range map[CatchUp][]trigger.Instant{
		Shift: {at(13, 0), at(13, 33), at(13, 48)},
		Keep:  {at(13, 0), at(13, 33), at(13, 45)},
		Skip:  {at(13, 0), at(13, 45)},
	} {
		s := every(1, quarter, at(13, 0), 0)
		s.CatchUp = mode
		n := newNode(at(12, 0), s)
		n.stay(at(13, 10))
		n.asleep(at(13, 33))
		n.stay(at(13, 36))
		n.offline(at(13, 37)) // a second return must not undo the first one's decision
		n.stay(at(13, 50))
		expectTimes(t, n, want...)
		if missed := map[bool]int64{false: 1, true: 2}[mode == Skip]; n.runs[1].Missed != missed {
			t.Errorf("mode %d: missed %v, want %d", mode, n.missed(), missed)
		}
	}
}

func TestSkipOutlastsARestartButIsNeverVeryLate(t *testing.T) {
	s := every(1, time.Hour, at(13, 0), 4*time.Hour)
	s.CatchUp = Skip
	n := newNode(at(12, 0), s)
	n.stay(at(13, 59))
	n.outage(at(14, 1), 0)
	n.stay(at(15, 59))
	n.outage(at(16, 30), 0)
	n.stay(at(18, 0))
	expectTimes(t, n, at(13, 0), at(14, 1), at(15, 0))
	if len(n.closed) != 1 || n.closed[0].Round != at(16, 0) {
		t.Errorf("closed %+v, want the skipped last round", n.closed)
	}
}

func TestANewNodeWaitsForACalendarsNextRound(t *testing.T) {
	n := newNode(at(14, 0), duty(1, daily(t, "13:00"), at(0, 0), trigger.Never))
	n.stay(at(40, 0))
	expectTimes(t, n, at(37, 0))
	expectMissed(t, n, 0)
}

// Scenario 4.
func TestAnEditBetweenARoundAndItsSplayedTimeKeepsThatRun(t *testing.T) {
	s := duty(1, daily(t, "13:00"), at(0, 0), trigger.Never)
	s.Splay = 20 * time.Minute
	n := newNode(at(0, 0), s)
	n.stay(at(13, 5))
	n.change(s, func() {
		s.Retimed, s.Rounds = at(13, 5), trigger.NewRounds([]trigger.Span{
			{Rule: daily(t, "13:00"), Until: at(13, 5)}, {Rule: daily(t, "05:00"), From: at(13, 5), Until: trigger.Never},
		}, nil, 0, trigger.Never)
	})
	n.stay(at(40, 0))
	expectTimes(t, n, at(13, 20), at(29, 20))
	expectMissed(t, n, 0, 0)
}

func TestANewTriggerEndsAShift(t *testing.T) {
	s := every(1, quarter, at(13, 0), 0)
	n := newNode(at(12, 0), s)
	n.stay(at(13, 10))
	n.asleep(at(13, 22))
	n.stay(at(13, 24))
	n.change(s, func() {
		s.Retimed, s.Interval, s.Rounds = at(13, 24), 5*time.Minute, trigger.NewRounds([]trigger.Span{
			{Rule: trigger.Every(quarter, at(13, 0)), Until: at(13, 24)},
			{Rule: trigger.Every(5*time.Minute, at(13, 0)), From: at(13, 24), Until: trigger.Never},
		}, nil, 0, trigger.Never)
	})
	n.stay(at(13, 31))
	expectTimes(t, n, at(13, 0), at(13, 22), at(13, 25), at(13, 30))
}

func TestAPauseCancelsWhatRunsAndRunsOnlyWhatIsRequested(t *testing.T) {
	s := every(1, quarter, at(13, 0), 0)
	n := newNode(at(12, 0), s)
	n.takes = 2 * time.Minute
	n.stay(at(13, 1))
	n.change(s, func() {
		s.Paused, s.Resumed, s.Rounds = at(13, 1), trigger.Never, quarters(at(13, 1), trigger.Never, at(13, 20))
	})
	n.stay(at(13, 50))
	n.change(s, func() { s.Resumed, s.Rounds = at(13, 50), quarters(at(13, 1), at(13, 50), at(13, 20)) })
	n.stay(at(14, 1))
	expectTimes(t, n, at(13, 0), at(13, 20), at(14, 0))
	expectMissed(t, n, 0, 0, 0)
	if want := []Stop{{Run{Schedule: 1, Round: at(13, 0)}, Paused}}; !slices.Equal(n.cancelled, want) {
		t.Errorf("cancelled %+v, want %+v", n.cancelled, want)
	}
}

func TestAPauseKeepsARunThatWasDueAndDropsOneThatCameDueInIt(t *testing.T) {
	for splay, want := range map[time.Duration][]trigger.Instant{
		2 * time.Minute:  {at(13, 52), at(14, 2)},
		10 * time.Minute: {at(14, 10)},
	} {
		s := every(1, quarter, at(13, 0), 0)
		s.CatchUp, s.Splay = Keep, splay
		n := newNode(at(12, 0), s)
		n.stay(at(12, 59))
		s.Paused, s.Resumed, s.Rounds = at(13, 5), at(13, 50), quarters(at(13, 5), at(13, 50))
		n.asleep(at(13, 52))
		n.stay(at(14, 11))
		expectTimes(t, n, want...)
	}
}

func TestARequestedRoundIsDueAtOnceAndShiftsNothing(t *testing.T) {
	s := every(1, quarter, at(13, 0), 0)
	s.Splay, s.Rounds = 5*time.Minute, quarters(at(13, 0), at(13, 0), at(13, 7), at(13, 22))
	n := newNode(at(12, 0), s)
	n.stay(at(13, 21))
	n.asleep(at(13, 25))
	n.stay(at(13, 36))
	expectTimes(t, n, at(13, 5), at(13, 7), at(13, 20), at(13, 25), at(13, 35))
}

func TestRoundsOutsideTheTargetAreNotMissed(t *testing.T) {
	for _, away := range []bool{false, true} {
		s := every(1, quarter, at(13, 0), 0)
		n := newNode(at(12, 0), s)
		n.takes = 2 * time.Minute
		n.stay(at(13, 1))
		n.change(s, func() { s.Until = 0 })
		n.stay(at(14, 0))
		if s.Since, s.Until = at(15, 5), trigger.Never; away {
			n.asleep(at(15, 5))
		} else {
			n.stay(at(15, 5))
			n.change(s, func() {})
		}
		n.stay(at(15, 16))
		expectTimes(t, n, at(13, 0), at(15, 5), at(15, 15))
		expectMissed(t, n, 0, 0, 0)
		if len(n.cancelled) != 1 || n.cancelled[0].Cause != LeftTarget {
			t.Errorf("cancelled %+v, want the run that was out", n.cancelled)
		}
	}
}

func TestALiveQueryTakesTheNextSlot(t *testing.T) {
	live := duty(3, trigger.Once(at(13, 1)), at(13, 1), at(14, 0))
	live.Who.Live = true
	n := newNode(at(12, 0), every(1, day, at(13, 0), 0), every(2, day, at(13, 0), 0), live)
	n.slots, n.takes = 1, 5*time.Minute
	n.connect()
	n.stay(at(13, 6))
	if len(n.runs) != 2 || n.runs[1].Schedule != 3 {
		t.Errorf("got %+v, want the live query second", n.runs)
	}
}

func TestAPauseKeepsARunThatWasDueBeforeAnotherCameDueInIt(t *testing.T) {
	s := every(1, quarter, at(13, 0), 0)
	s.CatchUp, s.Splay = Keep, 5*time.Minute
	n := newNode(at(12, 0), s)
	n.stay(at(13, 10))
	s.Paused, s.Resumed, s.Rounds = at(13, 32), at(13, 40), quarters(at(13, 32), at(13, 40))
	n.asleep(at(13, 41))
	n.stay(at(13, 51))
	expectTimes(t, n, at(13, 5), at(13, 41), at(13, 50))
}

func TestANewNodeRunsAnEarlierTriggersRoundOnlyForAnEveryThatHasBegun(t *testing.T) {
	for _, c := range []struct {
		rule     trigger.Rule
		interval time.Duration
		want     []trigger.Instant
	}{
		{trigger.Once(trigger.Never), 0, nil},
		{trigger.Once(at(14, 0)), 0, []trigger.Instant{at(14, 0)}},
		{trigger.Every(quarter, at(14, 0)), quarter, []trigger.Instant{at(14, 0)}},
		{trigger.Every(time.Hour, at(13, 0)), time.Hour, []trigger.Instant{at(13, 10), at(14, 0)}},
	} {
		s := duty(1, nil, at(13, 0), at(13, 0))
		s.Retimed, s.Interval, s.Rounds = at(13, 5), c.interval, trigger.NewRounds([]trigger.Span{
			{Rule: trigger.Every(quarter, at(13, 0)), Until: at(13, 5)}, {Rule: c.rule, From: at(13, 5), Until: trigger.Never},
		}, nil, 0, trigger.Never)
		n := newNode(at(13, 10), s)
		n.stay(at(14, 1))
		expectTimes(t, n, c.want...)
	}
}

// The rounds are at 08:00 UTC where the node starts, and at 14:00 where it arrives.
func TestANodeThatFliesWestRunsNoPastRoundThatItHasRun(t *testing.T) {
	for _, c := range []struct {
		leaves, arrives trigger.Instant
		mode            CatchUp
		want            []trigger.Instant
	}{
		{at(9, 0), at(19, 0), Keep, []trigger.Instant{at(8, 0), at(38, 0)}},
		{at(9, 0), at(13, 0), Keep, []trigger.Instant{at(8, 0), at(14, 0), at(38, 0)}},
		{at(7, 0), at(19, 0), Keep, []trigger.Instant{at(19, 0), at(38, 0)}},
		{at(7, 0), at(19, 0), Skip, []trigger.Instant{at(38, 0)}},
	} {
		s := duty(1, daily(t, "08:00"), at(0, 0), trigger.Never)
		s.CatchUp = c.mode
		n := newNode(at(0, 0), s)
		n.stay(c.leaves)
		n.asleep(c.arrives)
		s.Rounds = duty(1, daily(t, "14:00"), at(0, 0), trigger.Never).Rounds
		n.queue.Travel(n.own(s), 6*time.Hour, n.now)
		n.stay(at(20, 0))
		n.offline(at(21, 0))
		n.stay(at(39, 0))
		expectTimes(t, n, c.want...)
	}
}

func TestANodeThatFliesWestStillOwesWhatItSleptThrough(t *testing.T) {
	hourly, err := trigger.ParseCron("@hourly")
	if err != nil {
		t.Fatal(err)
	}
	s := duty(1, hourly.In(time.UTC), at(8, 0), trigger.Never)
	n := newNode(at(0, 0), s)
	n.stay(at(8, 30))
	n.asleep(at(11, 30))
	n.queue.Travel(n.own(s), 6*time.Hour, n.now)
	n.stay(at(12, 1))
	expectTimes(t, n, at(8, 0), at(11, 30), at(12, 0))
	expectMissed(t, n, 0, 2, 0)
}

func TestADeletionFromAClockThatIsAheadStartsNothing(t *testing.T) {
	s := every(1, quarter, at(13, 0), time.Second)
	s.Deleted = true
	n := newNode(at(12, 0), s)
	if n.stay(at(14, 0)); len(n.runs) != 0 || len(n.closed) != 1 {
		t.Errorf("ran %+v and closed %+v", n.runs, n.closed)
	}
}
