package simulate

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster/internal/arbiter"
)

const s = time.Second

// policy gives each of the users low, high and top a group of their own, with the same policies.
func policy(budget int64, standard ...arbiter.Standard) *arbiter.Policy {
	p := &arbiter.Policy{Budget: budget, Untouchable: 1000, MaxPreemptions: 3, Members: map[string]arbiter.Member{}}
	p.Default = &arbiter.Group{Standard: standard}
	p.Members["high"] = arbiter.Member{Group: &arbiter.Group{Base: 50}}
	p.Members["top"] = arbiter.Member{Group: &arbiter.Group{Base: 1000}}
	p.Members["over"] = arbiter.Member{Group: &arbiter.Group{Base: 2000}}
	return p
}

func bunch(name, user string, arrives time.Duration, runs int, takes time.Duration) Bunch {
	return Bunch{Who: arbiter.Who{Name: name, User: user}, Arrives: arrives, Runs: runs, RunTime: takes}
}

// expect takes each bunch's start and finish in seconds, and its preemptions.
func expect(t *testing.T, p *arbiter.Policy, load Load, want ...[3]int64) {
	t.Helper()
	outcomes, err := Run(p, load)
	var got [][3]int64
	for _, o := range outcomes[:min(len(want), len(outcomes))] {
		got = append(got, [3]int64{int64(o.Started / s), int64(o.Finished / s), o.Preemptions})
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

// Scenario 7. They swap at 1, 3, 5, 7, 9 and 11 s, and then neither can be preempted again.
func TestTwoBunchesThatOvertakeEachOtherBothFinish(t *testing.T) {
	p := policy(1, arbiter.Standard{Limit: 100_000, Queued: arbiter.Rate{Increment: 100, Interval: s}})
	p.Untouchable = 1_000_000
	expect(t, p, Load{Bunches: []Bunch{bunch("b", "low", 0, 1, 10*s), bunch("a", "low", 0, 1, 10*s)}}, [3]int64{1, 31, 3}, [3]int64{0, 21, 3})
}

// Scenario 8. It reaches 50 after 25 s, and then wins the tie for the next free room.
func TestALowBunchStartsWhenItsPolicySays(t *testing.T) {
	load := Load{Bunches: []Bunch{bunch("low", "low", 0, 1, 3*s)}}
	for i := range 40 {
		load.Bunches = append(load.Bunches, bunch(string(rune('A'+i)), "high", time.Duration(i)*2*s, 1, 2*s))
	}
	expect(t, policy(1, arbiter.Standard{Limit: 50, Queued: arbiter.Rate{Increment: 10, Interval: 5 * s}}), load, [3]int64{26, 29, 0})
	expect(t, policy(1, arbiter.Standard{Limit: 60, Queued: arbiter.Rate{Increment: 20, Interval: 5 * s}}), load, [3]int64{15, 18, 0})
	expect(t, policy(1), load, [3]int64{80, 83, 0})
}

func TestOnlyTheLowestArePreemptedAndOnlyAsManyAsNeeded(t *testing.T) {
	expect(t, policy(10), Load{Bunches: []Bunch{
		bunch("a", "low", 0, 6, 20*s), bunch("b", "high", 0, 4, 20*s), bunch("c", "top", 5*s, 2, s), bunch("d", "low", 7*s, 1, s),
	}}, [3]int64{0, 26, 2}, [3]int64{0, 20, 0}, [3]int64{5, 6, 0}, [3]int64{20, 21, 0})
}

func TestUntouchableWorkIsNotPreemptedEvenByHigher(t *testing.T) {
	expect(t, policy(1), Load{Bunches: []Bunch{bunch("a", "top", 0, 1, 9*s), bunch("b", "over", s, 1, s)}}, [3]int64{0, 9, 0}, [3]int64{9, 10, 0})
}

func TestANodeWithNoSlotPreemptsOrIsPassedOver(t *testing.T) {
	// The first node is held by untouchable work, which must not keep the others from the budget.
	expect(t, policy(2), Load{Slots: 1, Bunches: []Bunch{
		bunch("a", "top", 0, 1, 10*s), bunch("b", "low", 0, 2, 4*s), bunch("c", "high", s, 2, s),
	}}, [3]int64{0, 10, 0}, [3]int64{0, 15, 1}, [3]int64{1, 11, 0})
}

func TestABunchAgesBehindOthersDespiteAStragglerAndNotBehindItself(t *testing.T) {
	p := policy(2, arbiter.Standard{Limit: 100, Queued: arbiter.Rate{Increment: 1, Interval: s}})
	for others, want := range map[int]arbiter.Phase{0: arbiter.Scheduled, 1: arbiter.Queued} {
		load := Load{Bunches: []Bunch{bunch("a", "low", 0, 5, 10*s), bunch("b", "top", 0, 1, 10*s)}[:1+others]}
		if outcomes, err := Run(p, load); err != nil || outcomes[0].Timeline[0].Phase != want || outcomes[0].Timeline[0].Executing == 0 {
			t.Errorf("with %d others: got %+v, %v", others, outcomes[0].Timeline, err)
		}
	}
}

func TestCrowdedNodesCountAsSteps(t *testing.T) {
	load := Load{Slots: 1}
	for i := range 400 {
		load.Bunches = append(load.Bunches, bunch(strconv.Itoa(i), "low", 0, 500, s))
	}
	if _, err := Run(policy(1000), load); !errors.Is(err, ErrTooLong) {
		t.Errorf("got %v, want a refusal", err)
	}
}
