package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/e2e/rig"
)

// Of twelve nodes, these stages have two, six and all.
const (
	fleetSize = 12
	stages    = "10%,50%,100%"
)

func awaitRollout(admin *rig.Client, name, state string) rig.Shown {
	return admin.AwaitShown(name, "a rollout that is "+state, func(shown rig.Shown) bool { return strings.HasPrefix(shown.Rollout, state) })
}

func TestRollouts(t *testing.T) {
	begin(t)
	server := rig.StartServer(t, programs)
	agents := server.Admin.Fleet(fleetSize)
	for name, test := range map[string]func(*testing.T, *rig.Client, []*rig.Agent){
		"a good one completes stage by stage":    testGoodRollout,
		"a failing one halts and is mended":      testFailingRollout,
		"failures below the set share pass":      testTolerantRollout,
		"a slow one halts":                       testSlowRollout,
		"a halted one is resumed":                testResumedRollout,
		"other nodes keep the SQL that they had": testRolloutOfAnEdit,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rig.NewClient(t, programs, server.Admin.Config), agents)
		})
	}
}

func testGoodRollout(t *testing.T, admin *rig.Client, agents []*rig.Agent) {
	schedule := admin.Create("good", trivialSQL, "--rollout", stages)
	awaitRollout(admin, "good", "complete")
	runs := admin.AwaitCount("good", fleetSize)
	slices.SortFunc(runs, func(a, b rig.Run) int { return a.ReceivedAt.Compare(b.ReceivedAt) })
	for _, size := range []int{2, 6} {
		for _, later := range runs[size:] {
			if later.NodeTime.Before(runs[size-1].ReceivedAt) {
				t.Errorf("%v began before the first %d nodes had answered", later, size)
			}
		}
	}
	for _, agent := range agents {
		checkExecuted(t, agent, "good", schedule.StartsAt)
	}
}

// checkHalted asserts that a schedule gets no further than the first stage.
func checkHalted(t *testing.T, admin *rig.Client, agents []*rig.Agent, name, cause string) {
	t.Helper()
	shown := awaitRollout(admin, name, "halted")
	checkEqual(t, "the state", shown.State, "halted")
	checkSays(t, shown.Rollout, "of 2 nodes failed at the stage of 10%", cause)
	admin.Command("schedule", "run", name).Refused(t, "halted")
	halted := now()
	rollCall(admin, halted.Add(2*time.Second), agents...)
	checkNames(t, "runs of rounds after the halt", admin.Runs(name).After(halted).Nodes())
	hit := executors(name, agents)
	if len(hit) < 1 || len(hit) > 2 {
		t.Errorf("%s was executed by %q", name, hit)
	}
}

func testFailingRollout(t *testing.T, admin *rig.Client, agents []*rig.Agent) {
	admin.Create("failing", "SELECT json('{')", "--rollout", stages)
	checkHalted(t, admin, agents, "failing", "malformed JSON")
	admin.Update("failing", "--sql", trivialSQL)
	checkEqual(t, "the state", awaitRollout(admin, "failing", "complete").State, "active")
	if answered := slices.Compact(admin.Runs("failing").Ended("ok").Nodes()); len(answered) != fleetSize {
		t.Errorf("the mended SQL was answered by %q", answered)
	}
}

func testTolerantRollout(_ *testing.T, admin *rig.Client, agents []*rig.Agent) {
	agents[0].Put("odd")
	agents[1].Put("odd")
	// Two of twelve are over the default share, and even two of six are under this one.
	admin.Create("tolerant", strings.Replace(brittleSQL, "broken", "odd", 1), "--rollout", "50%", "--halt-at", "40%")
	awaitRollout(admin, "tolerant", "complete")
	admin.AwaitCounts("tolerant", rig.Counts{Targeted: fleetSize, Answered: fleetSize - 2, Failed: 2})
}

func testSlowRollout(t *testing.T, admin *rig.Client, agents []*rig.Agent) {
	admin.Create("slow", endlessSQL, "--every", "1s", "--timeout", "1s", "--rollout", stages)
	checkHalted(t, admin, agents, "slow", "1s")
}

func testResumedRollout(t *testing.T, admin *rig.Client, agents []*rig.Agent) {
	for _, agent := range agents {
		agent.Put("broken")
	}
	admin.Create("resumed", brittleSQL, "--rollout", stages)
	checkHalted(t, admin, agents, "resumed", "malformed JSON")
	for _, agent := range agents {
		agent.Remove("broken")
	}
	admin.Do("schedule", "resume", "resumed")
	awaitRollout(admin, "resumed", "complete")
	if answered := admin.Runs("resumed").Ended("ok"); len(answered) < fleetSize-2 {
		t.Errorf("after the resume, only these were answered: %v", answered)
	}
}

func testRolloutOfAnEdit(t *testing.T, admin *rig.Client, _ []*rig.Agent) {
	// Without a round a stage cannot end, so the test sets the pace.
	admin.Create("edited", "SELECT 'old' AS v", "--on-demand")
	round := func(unreached int) map[string]int {
		admin.AwaitShown("edited", "the next stage", func(shown rig.Shown) bool { return shown.Unreached == unreached })
		at, got := admin.RunNow("edited"), map[string]int{}
		admin.AwaitRound("edited", at, fleetSize)
		for _, result := range admin.Results("edited").In(at) {
			if result.Outcome == "ok" {
				got[result.Rows[0]["v"].(string)]++
			}
		}
		return got
	}
	admin.Update("edited", "--sql", "SELECT json('{') AS v", "--rollout", stages)
	checkEqual(t, "with failing SQL at 10%", round(10), map[string]int{"old": 10})
	checkSays(t, awaitRollout(admin, "edited", "halted").Rollout, "all nodes run the SQL of revision 1")
	checkEqual(t, "after the halt", round(10), map[string]int{"old": 12})

	admin.Update("edited", "--sql", "SELECT 'new' AS v")
	checkEqual(t, "at 10%", round(10), map[string]int{"new": 2, "old": 10})
	checkEqual(t, "at 50%", round(6), map[string]int{"new": 6, "old": 6})
	checkEqual(t, "at 100%", round(0), map[string]int{"new": 12})
	awaitRollout(admin, "edited", "complete")
}

// The halt cancels the run of one node, which then has no round left in which to answer.
func TestAResumedRolloutDoesNotWaitForACancelledRun(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	admin.Agent("stuck").Put("stall")
	admin.Agent("failing").Put("broken")
	admin.Create("staged", stallingSQL+" UNION ALL "+brittleSQL, "--once", "--timeout", "1h", "--rollout", "99%")
	checkCancelled(t, only(t, admin.AwaitCount("staged", 1, "--node", "stuck")), "the rollout halted")
	admin.Do("schedule", "resume", "staged")
	admin.Agent("other")
	awaitRollout(admin, "staged", "complete")
	checkEqual(t, "the next node's run", only(t, admin.AwaitCount("staged", 1, "--node", "other")).Outcome, "ok")
}

// The first stage has spent the only round by the time of the resume, and has shown nothing.
func TestAPausedRolloutGetsARoundWhenItIsResumed(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	agents := admin.Fleet(3)
	for _, agent := range agents {
		agent.Put("stall")
	}
	admin.Create("cancelled", stallingSQL, "--once", "--timeout", "1h", "--rollout", "1%")
	admin.Create("mended", "SELECT json('{')", "--once", "--rollout", "1%")
	awaitRollout(admin, "mended", "halted")
	rig.Poll(t, func() error {
		if len(executors("cancelled", agents)) == 0 {
			return errors.New("no node has begun")
		}
		return nil
	})
	admin.Do("schedule", "pause", "cancelled", "mended")
	checkCancelled(t, only(t, admin.AwaitCount("cancelled", 1)), "the schedule was paused")
	for _, agent := range agents {
		agent.Remove("stall")
	}
	admin.Update("mended", "--sql", trivialSQL)

	admin.Do("schedule", "resume", "cancelled", "mended")
	for _, name := range []string{"cancelled", "mended"} {
		awaitRollout(admin, name, "complete")
		checkNames(t, name, admin.Runs(name).Ended("ok").Nodes(), "node-00", "node-01", "node-02")
	}
}
