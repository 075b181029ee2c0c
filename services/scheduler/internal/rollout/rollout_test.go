package rollout

import (
	"strings"
	"testing"
	"time"

	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/trigger"
)

// fleet is 1,000 connected nodes whose rank is their number.
type fleet struct {
	*schedulev1.Schedule
	now      trigger.Instant
	evidence Evidence
	// answers says whether a node answers at all, and whether it then fails.
	answers func(node int64) (answers, fails bool)
	asked   int64
}

func newFleet(answers func(int64) (bool, bool)) *fleet {
	return &fleet{answers: answers, now: 1, Schedule: &schedulev1.Schedule{
		Rollout: &schedulev1.Rollout{Stages: []float64{1, 10, 100}, HaltPercent: 10}, RolloutProgress: Begin(1, 1),
	}}
}

// run looks once a second while the rollout moves, and lets one node answer between looks.
func (f *fleet) run() schedulev1.RolloutProgress_State {
	for end := f.now.Add(time.Hour); f.now < end && f.GetRolloutProgress().GetState() == schedulev1.RolloutProgress_STATE_ROLLING; f.now += 1000 {
		e := &f.evidence
		e.Online, e.StageReach = int64(min(lastStep(f.GetRolloutProgress()).GetReach(), 1000)), uint64(10*Percent(f.Schedule))
		if f.asked < e.Online {
			if answers, fails := f.answers(f.asked); answers {
				e.Answered, e.LastAnswer, e.Error, e.ErrorNode = e.Answered+1, f.now, "no such table", "web"
				e.Failed += map[bool]int64{true: 1}[fails]
			}
			f.asked++
		}
		Advance(f.Schedule, *e, f.now)
	}
	return f.GetRolloutProgress().GetState()
}

func TestAFewFailuresAndSilentNodesDoNotStopIt(t *testing.T) {
	f := newFleet(func(node int64) (bool, bool) { return node != 3, node%20 == 19 })
	if f.run() != schedulev1.RolloutProgress_STATE_COMPLETE || len(f.GetRolloutProgress().GetSteps()) != 3 {
		t.Errorf("got %v", f.GetRolloutProgress())
	}
}

// Scenario 20.
func TestItHaltsAsSoonAsTheShareIsCertain(t *testing.T) {
	for failsFrom, want := range map[int64]string{0: "1 of 10 nodes failed at the stage of 1%", 10: "10 of 100 nodes", 100: "100 of 1000 nodes"} {
		f := newFleet(func(node int64) (bool, bool) { return true, node >= failsFrom })
		f.run()
		if reason := f.GetRolloutProgress().GetReason(); !strings.HasPrefix(reason, want) || !strings.HasSuffix(reason, "on web: no such table") {
			t.Errorf("got %q, want %q", reason, want)
		}
	}
}

func TestItGoesNowhereWithoutAnAnswer(t *testing.T) {
	f := newFleet(func(int64) (bool, bool) { return false, false })
	if f.run(); f.asked != 10 {
		t.Errorf("%d nodes were asked", f.asked)
	}
}

func TestResumingAcceptsOnlyTheFailuresSoFar(t *testing.T) {
	for failsUntil, want := range map[int64]schedulev1.RolloutProgress_State{
		1: schedulev1.RolloutProgress_STATE_COMPLETE, 1000: schedulev1.RolloutProgress_STATE_HALTED,
	} {
		f := newFleet(func(node int64) (bool, bool) { return true, node < failsUntil })
		f.run()
		if Resume(f.GetRolloutProgress()); f.run() != want {
			t.Errorf("got %v, want %v", f.GetRolloutProgress(), want)
		}
	}
}
