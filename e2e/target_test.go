package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/e2e/rig"
	"github.com/muster/muster/internal/testserver"
)

func TestEachKindOfTargetPicksItsNodes(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	agents := []*rig.Agent{
		admin.Agent("db-1", "--label", "env=prod", "--label", "tier=db"),
		admin.Agent("web-1", "--label", "env=prod"),
		admin.Agent("web-2", "--label", "env=test"),
	}
	nodes, all := admin.Nodes(), []string{"db-1", "web-1", "web-2"}
	address, half := nodes[0].Addresses[0], admin.NodeNames("--target", "percent:50")
	targets := []struct {
		target string
		want   []string
	}{
		{"env=prod", []string{"db-1", "web-1"}},
		{"env in (test, dev)", []string{"web-2"}},
		{"env!=test,!tier", []string{"web-1"}},
		{"host:WEB-*", []string{"web-1", "web-2"}},
		{"!host:db-?|*-2", []string{"web-1"}},
		{"os:linux,tier", []string{"db-1"}},
		{"os:macos|windows", nil},
		{"ip:" + address + "/24", all},
		{"!ip:" + address + "-" + address, nil},
		{"id:" + nodes[2].ID, []string{"web-2"}},
		{"percent:100", all},
		{"percent:50", half},
		{"!percent:50", slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(half, name) })},
	}
	for i, c := range targets {
		admin.Create(fmt.Sprint("target-", i), trivialSQL, "--target", c.target)
	}
	for i, c := range targets {
		admin.AwaitCount(fmt.Sprint("target-", i), len(c.want))
	}
	rollCall(admin, now(), agents...)
	for i, c := range targets {
		checkNames(t, "executed "+c.target, executors(fmt.Sprint("target-", i), agents), c.want...)
		checkNames(t, "listed "+c.target, admin.NodeNames("--target", c.target), c.want...)
	}
}

func TestATargetThatMatchesNoNodeSaysSo(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	admin.Command("schedule", "create", "early", "--sql", trivialSQL).Says(t, "no node has enrolled yet")
	admin.Agent("node")
	const none = "the target env=prod matches no node"
	admin.Command("schedule", "create", "aimless", "--sql", trivialSQL, "--target", "env=prod").Says(t, none)
	admin.Command("schedule", "show", "aimless").Says(t, none)
	admin.Command("schedule", "run", "aimless").Says(t, none)
	admin.Command("node", "list", "--target", "env=prod").Says(t, none)
	admin.Command("schedule", "update", "early", "--target", "os=linux").Says(t, "matches no node", "os:linux")
	admin.Command("query", trivialSQL, "--target", "env=prod").Refused(t, none)
	admin.Command("query", trivialSQL, "--target", "colour:red").Refused(t, "colour:red", "key=value")
	admin.Command("query", trivialSQL, "--target", "rows:unknown").Refused(t, "unknown")
}

func TestAClaimedLabelOverridesNoOther(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	agent := rig.StartAgent(t, programs, admin.Token("--label", "env=test"), "node",
		"--label", "env=prod", "--label", "team=own", "--label", "dropped=own", "--label", "desk=own")
	admin.Do("node", "label", "node", "team=set", "dropped-")
	for i, claim := range []string{"env=prod", "team=own", "dropped"} {
		admin.Create(fmt.Sprint("claim-", i), trivialSQL, "--target", claim)
	}
	for range 2 {
		rollCall(admin, now(), agent)
		node := admin.Nodes()[0]
		checkEqual(t, "labels", node.Labels, map[string]string{"env": "test", "team": "set", "desk": "own"})
		checkNames(t, "claimed", node.Claimed, "desk")
		for i := range 3 {
			checkExecuted(t, agent, fmt.Sprint("claim-", i))
		}
		agent.Stop()
		agent.Connect()
	}
}

func TestRelabellingAConnectedNode(t *testing.T) {
	begin(t)
	const every = time.Second
	admin := rig.StartServer(t, programs).Admin
	agent := admin.Agent("node")
	agent.Put("stall")
	hourly := admin.Create("hourly", trivialSQL, "--every", "1h", "--target", "env=prod")
	busy := admin.Create("busy", stallingSQL, "--every", every.String(), "--timeout", "1h", "--target", "env=prod")
	awaitClock(busy.StartsAt.Add(2 * every))

	// enter checks that no round from before the node came in is counted against it.
	enter := func(since time.Time, then func()) rig.Run {
		entering := now()
		admin.Do("node", "label", "node", "env=prod")
		then()
		first := admin.AwaitRuns("busy", "a run", func(runs rig.Runs) bool { return len(runs.After(since)) > 0 }).After(since)[0]
		if oldest := first.Round.Add(-time.Duration(first.Missed) * every); oldest.Before(entering.Add(-every)) {
			t.Errorf("the node came in at %v, and its first run is %v", entering.UTC(), first)
		}
		return first
	}
	var left time.Time
	checkCancelled(t, enter(time.Time{}, func() {
		agent.AwaitStarted("busy")
		admin.AwaitCount("hourly", 1)
		admin.Do("node", "label", "node", "env-")
		left = now()
	}), "the node left the target")
	agent.Remove("stall")
	rollCall(admin, left.Add(3*every), agent)
	checkNames(t, "runs outside the target", admin.Runs("busy").After(left).Nodes())

	checkEqual(t, "the first run after the return", enter(left, func() {}).Outcome, "ok")
	checkExecuted(t, agent, "hourly", hourly.StartsAt)
}

func TestLeavingATargetWhileOfflineClosesTheOwedRun(t *testing.T) {
	begin(t)
	const every = time.Second
	for name, c := range map[string]struct{ leave, enter []string }{
		"relabelled": {[]string{"node", "label", "laptop", "env=test"}, []string{"node", "label", "laptop", "env=prod"}},
		"narrowed":   {[]string{"schedule", "update", "watch", "--target", "env=prod,host:desktop"}, []string{"schedule", "update", "watch", "--target", "env=prod"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			admin := rig.StartServer(t, programs).Admin
			admin.Agent("desktop", "--label", "env=prod")
			laptop := admin.Agent("laptop", "--label", "env=prod")
			admin.Dismiss(laptop)
			// The sweep must pass over schedules that the node stays in, which have rounds without end.
			admin.Create("calendar", trivialSQL, "--daily", "09:00", "--zone", "Europe/Berlin")
			schedule := admin.Create("watch", trivialSQL, "--every", every.String(), "--target", "env=prod")
			awaitClock(schedule.StartsAt.Add(every))
			admin.Do(c.leave...)
			left := now()
			closed := only(t, admin.AwaitCount("watch", 1, "--node", "laptop"))
			checkCancelled(t, closed, "the node left the target")
			checkCounted(t, rig.Runs{closed}, schedule, every)
			checkNames(t, "waiting", admin.Runs("watch", "--waiting", "--node", "laptop").Nodes())

			awaitClock(left.Add(3 * every))
			entering := now()
			admin.Do(c.enter...)
			admin.AwaitQueued("laptop", "watch", "offline")
			laptop.Connect()
			runs := admin.AwaitCount("watch", 2, "--node", "laptop")
			if oldest := runs[1].Round.Add(-time.Duration(runs[1].Missed) * every); runs[1].Outcome != "ok" || oldest.Before(entering.Add(-every)) {
				t.Errorf("the node was out until %v, and its runs are %v", entering.UTC(), runs)
			}
			checkCounted(t, admin.Runs("watch", "--node", "desktop"), schedule, every)
		})
	}
}

func TestRowsOfOneScheduleTargetAnother(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	agents := admin.Fleet(2)
	agents[0].Put("mark")
	admin.Create("finder", brittleMarksSQL, "--on-demand")
	follower := admin.Create("follower", trivialSQL, "--every", "1h", "--target", "rows:finder")
	find := func(want ...string) {
		t.Helper()
		admin.AwaitRound("finder", admin.RunNow("finder"), 2)
		awaitListed(t, admin, "rows:finder", want...)
	}
	find("node-00")
	checkNames(t, "followed", admin.AwaitCount("follower", 1).Nodes(), "node-00")
	agents[0].Put("broken")
	find("node-00")
	agents[0].Remove("broken")
	agents[0].Remove("mark")
	agents[1].Put("mark")
	find("node-01")
	admin.AwaitCount("follower", 2)
	round := admin.RunNow("follower")
	admin.AwaitRound("follower", round, 1)
	rollCall(admin, now(), agents...)
	checkExecuted(t, agents[0], "follower", follower.StartsAt)
	checkExecuted(t, agents[1], "follower", follower.StartsAt, round)
	admin.Command("schedule", "delete", "finder").Refused(t, "follower")
}

func awaitListed(t *testing.T, admin *rig.Client, target string, want ...string) {
	t.Helper()
	rig.Poll(t, func() error {
		if got := admin.NodeNames("--target", target); !slices.Equal(got, want) {
			return fmt.Errorf("%s matches %q, want %q", target, got, want)
		}
		return nil
	})
}

func TestRowsOutlastTheirScheduleAndRedis(t *testing.T) {
	begin(t)
	url := testserver.Redis(t)
	admin := rig.StartServer(t, programs, "--redis", url).Admin
	agents := admin.Fleet(2)
	agents[0].Put("mark")
	for _, name := range []string{"ended", "open"} {
		admin.Create(name, marksSQL, "--every", "1h")
		admin.AwaitCount(name, 2)
	}
	endSoon(t, admin, admin.Show("ended").Schedule)
	admin.AwaitCounts("ended", rig.Counts{Answered: 1, Empty: 1})

	for i, upset := range []func(){
		func() {},
		func() { flushRedis(t, url) },
		func() {
			for _, agent := range agents {
				agent.Stop()
			}
			flushRedis(t, url)
			for _, agent := range agents {
				agent.Connect()
			}
		},
	} {
		upset()
		for j, c := range [][2]string{{"rows:ended,rows:open", "node-00"}, {"!rows:ended|open", "node-01"}} {
			awaitListed(t, admin, c[0], c[1])
			name := fmt.Sprint("follower-", i, "-", j)
			admin.Create(name, trivialSQL, "--target", c[0])
			admin.AwaitCount(name, 1)
			rollCall(admin, now(), agents...)
			checkNames(t, name, executors(name, agents), c[1])
		}
	}
}
