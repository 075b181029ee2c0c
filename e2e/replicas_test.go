package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/e2e/rig"
	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/clientconfig"
	"github.com/muster/muster/internal/testserver"
)

// runNow sends one request for the schedule "asked" several times at once, until all are
// answered, and returns its round.
func runNow(t *testing.T, api schedulev1.ScheduleServiceClient, requestID string) (round time.Time) {
	t.Helper()
	rig.Poll(t, func() error {
		responses, errs := make([]*schedulev1.RunScheduleResponse, 4), make([]error, 4)
		var calls sync.WaitGroup
		for i := range responses {
			calls.Go(func() {
				responses[i], errs[i] = api.RunSchedule(t.Context(), &schedulev1.RunScheduleRequest{Name: "asked", RequestId: requestID})
			})
		}
		calls.Wait()
		for i, response := range responses {
			if errs[i] != nil {
				return errs[i]
			}
			if round = responses[0].GetRoundTime().AsTime(); !response.GetRoundTime().AsTime().Equal(round) {
				t.Fatalf("one request gave several rounds: %v", responses)
			}
		}
		return nil
	})
	return round
}

func TestReplicasFireNothingTwiceAndAKillMissesNothing(t *testing.T) {
	begin(t)
	const every, size = time.Second, 6
	cluster := rig.StartCluster(t, programs, testserver.Redis(t))
	cluster.Another("scheduler-b", "scheduler").Serve()
	admin, a, b := cluster.Admin, cluster.Queues[0].NodeAddress, cluster.Queues[1].NodeAddress
	links := []*rig.Link{rig.NewLink(t, a, b), rig.NewLink(t, b, a)}
	var agents []*rig.Agent
	for i := range size {
		agents = append(agents, admin.Agent(fmt.Sprint("node-", i), "--server", links[i%2].Address, "--slots", "8"))
	}
	config, err := clientconfig.Load(admin.Config)
	must(t, err)
	conn, err := config.Dial()
	must(t, err)
	defer conn.Close()
	api := schedulev1.NewScheduleServiceClient(conn)

	steady := admin.Create("steady", trivialSQL, "--every", every.String())
	admin.Create("asked", trivialSQL, "--on-demand")
	asked := []time.Time{runNow(t, api, "before")}
	admin.AwaitRound("asked", asked[0], size)
	admin.Update("steady", "--sql", "SELECT 2 AS two")

	// The replica dies with these answers on their way, and so the rollout cannot be over by then.
	links[0].ToServer.Hold()
	staged := admin.Create("staged", trivialSQL, "--rollout", "50%,75%")
	asked = append(asked, runNow(t, api, "during"))
	admin.AwaitRound("asked", asked[1], size/2)
	timed := admin.Create("timed", trivialSQL, "--at", "+1s")
	checkSays(t, admin.Show("staged").Rollout, "at ")
	cluster.Queues[0].Kill()
	cluster.Scheduler.Kill()
	links[0].ToServer.Release()

	checkEqual(t, "the round of a repeated request", runNow(t, api, "during"), asked[1])
	rig.Poll(t, func() error {
		_, err := admin.Command("schedule", "update", "steady", "--sql", "SELECT 3 AS three").Try(t.Context())
		return err
	})
	admin.AwaitRound("asked", asked[1], size)
	asked = append(asked, runNow(t, api, "after"))
	admin.AwaitRound("asked", asked[2], size)
	awaitRollout(admin, "staged", "complete")
	admin.AwaitCount("staged", size)
	admin.AwaitCount("timed", size)
	admin.AwaitRuns("steady", "the last edit on each node", func(runs rig.Runs) bool {
		return len(slices.Compact(runs.Where(func(run rig.Run) bool { return run.Revision == 3 }).Nodes())) == size
	})
	admin.Update("steady", "--on-demand")
	last := admin.RunNow("steady")
	admin.AwaitRound("steady", last, size)

	history := map[string]rig.Runs{}
	for _, name := range []string{"asked", "staged", "timed", "steady"} {
		history[name] = admin.Runs(name)
	}
	for _, agent := range agents {
		rounds := map[string][]time.Time{"asked": asked, "staged": {staged.StartsAt}, "timed": {timed.StartsAt}}
		own := history["steady"].On(agent.Name)
		checkCounted(t, own[:len(own)-1], steady, every)
		t.Logf("%s ran %d of %d rounds; the others came while it was busy or reconnecting", agent.Name, len(own), accounted(own))
		for _, run := range own {
			rounds["steady"] = append(rounds["steady"], run.Round)
		}
		for name, want := range rounds {
			checkExecuted(t, agent, name, want...)
			if runs := history[name].On(agent.Name); len(runs) != len(want) || len(runs.Ended("ok")) != len(want) {
				t.Errorf("want an answer for each of %v, got %v", want, runs)
			}
		}
	}
}
