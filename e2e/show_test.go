package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/e2e/rig"
	"github.com/muster/muster/internal/testserver"
)

func TestShowCountsTheRoundAndItsCost(t *testing.T) {
	begin(t)
	server := rig.StartServer(t, programs)
	admin, link := server.Admin, rig.NewLink(t, server.NodeAddress)
	admin.Agent("one-row").Put("mark-1")
	admin.Agent("three-rows").Put("mark-1", "mark-2", "mark-3")
	admin.Agent("empty")
	admin.Agent("failing").Put("broken")
	admin.Agent("slow", "--server", link.Address)
	admin.Dismiss(admin.Agent("away"))
	link.ToServer.Hold()
	admin.Create("mixed", brittleMarksSQL, "--every", "1h")

	shown := admin.AwaitCounts("mixed", rig.Counts{Targeted: 6, Answered: 2, Empty: 1, Failed: 1, Waiting: 1, Offline: 1})
	checkSays(t, shown.CommonError, "malformed JSON")
	checkEqual(t, "rows", shown.Rows, rig.Spread{P50: 0, P95: 3, P99: 3, Max: 3, Total: 4})
	var us []int
	for _, run := range admin.Runs("mixed") {
		us = append(us, run.ElapsedUs)
	}
	slices.Sort(us)
	checkEqual(t, "time", shown.ElapsedUs, rig.Spread{P50: us[1], P95: us[3], P99: us[3], Max: us[3], Total: us[0] + us[1] + us[2] + us[3]})
	if shown.Bytes.Max < 3*len("mark-1") || shown.Bytes.Total <= shown.Bytes.Max {
		t.Errorf("two nodes sent four names, and the bytes are %+v", shown.Bytes)
	}

	link.ToServer.Release()
	admin.AwaitCounts("mixed", rig.Counts{Targeted: 6, Answered: 2, Empty: 2, Failed: 1, Offline: 1})
	endSoon(t, admin, shown.Schedule)
	admin.AwaitCounts("mixed", rig.Counts{Answered: 2, Empty: 2, Failed: 1, Expired: 1})
}

func TestNodeQueueSaysWhyEachRunWaits(t *testing.T) {
	begin(t)
	cluster := rig.StartCluster(t, programs, testserver.Redis(t))
	admin := cluster.Admin
	// Whichever replica answers, one of these is on the other.
	var agents []*rig.Agent
	var links []*rig.Link
	for i, queue := range cluster.Queues {
		links = append(links, rig.NewLink(t, queue.NodeAddress))
		agents = append(agents, admin.Agent(fmt.Sprint("node-", i), "--server", links[i].Address, "--slots", "1"))
	}
	admin.Dismiss(admin.Agent("away"))
	for _, link := range links {
		link.ToServer.Hold()
	}
	running := admin.Create("running", trivialSQL)
	for _, agent := range agents {
		agent.AwaitStarted("running")
	}
	second := admin.Create("second", trivialSQL)
	later := admin.Create("later", trivialSQL, "--start", "+1h")
	admin.Create("paused", trivialSQL, "--paused")
	admin.Create("asked", trivialSQL, "--on-demand")
	admin.Create("staged", trivialSQL, "--rollout", "1%", "--target", "host:away")
	admin.Create("elsewhere", trivialSQL, "--target", "os:windows")

	type entry struct {
		state string
		due   time.Time
	}
	check := func(node string, want map[string]entry) {
		t.Helper()
		want["later"], want["paused"], want["asked"] = entry{"not_due", later.StartsAt}, entry{state: "paused"}, entry{state: "no_round"}
		got := map[string]entry{}
		for name, run := range admin.Queue(node) {
			got[name] = entry{run.State, run.DueAt}
		}
		checkEqual(t, "the queue of "+node, got, want)
	}
	for _, agent := range agents {
		for range cluster.Queues {
			check(agent.Name, map[string]entry{"running": {"running", running.StartsAt}, "second": {"no_slot", second.StartsAt}})
		}
	}
	check("away", map[string]entry{"running": {"offline", running.StartsAt}, "second": {"offline", second.StartsAt}, "staged": {state: "rollout"}})
}

func TestSeveralStatementsGiveALineEach(t *testing.T) {
	begin(t)
	server := rig.StartServer(t, programs)
	admin := server.Admin
	file := server.FileDestination(admin, "archive")
	agent := admin.Agent("node")
	agent.Put("broken")
	schedule := rig.List[rig.Schedule](admin, "schedule", "create", "pack", "--to", "archive", "--statement", "first="+trivialSQL,
		"--statement", "failing="+brittleSQL, "--statement", "none="+marksSQL, "--statement", "last=SELECT 2 AS two")[0]
	lines := func(runs rig.Runs) (lines []string) {
		for _, run := range runs {
			lines = append(lines, fmt.Sprint(run.Statement, " ", run.Outcome, " ", run.Rows))
		}
		return lines
	}
	checkNames(t, "runs", lines(admin.AwaitCount("pack", 1)), "first ok []", "failing error []", "none empty []", "last ok []")
	results := admin.Results("pack")
	checkNames(t, "results", lines(results), "first ok [map[one:1]]", "failing error []", "last ok [map[two:2]]")
	checkNames(t, "one statement", lines(admin.Results("pack", "--statement", "last")), "last ok [map[two:2]]")
	rig.Poll(t, func() error {
		if delivered := rig.Delivered(t, file); len(delivered) < len(results) {
			return fmt.Errorf("the file has only %v", delivered)
		}
		return nil
	})
	checkEqual(t, "the file", rig.Delivered(t, file), results)
	admin.AwaitCounts("pack", rig.Counts{Targeted: 1, Failed: 1})
	checkExecuted(t, agent, "pack", schedule.StartsAt)
}

func TestDiscoveryGatesTheRun(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	admin.Agent("marked").Put("mark")
	admin.Agent("failing").Put("mark", "broken")
	// The SQL would never end here, so an answer shows that it was not run.
	admin.Agent("unmarked").Put("stall")
	admin.Create("gated", stallingSQL, "--discovery", brittleSQL, "--discovery", marksSQL, "--timeout", "1h")
	runs := admin.AwaitCount("gated", 3)
	checkNames(t, "with rows", runs.Ended("ok").Nodes(), "marked")
	checkNames(t, "empty", runs.Ended("empty").Nodes(), "unmarked")
	checkSays(t, only(t, runs.On("failing")).Error, "discovery query 1", "malformed JSON")
}
