package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster/e2e/rig"
)

// At noon, daily 23:00 becomes 05:00, a time that has passed since the schedule was created.
func TestAnEditFiresNothingInThePast(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	desktop, laptop := admin.Agent("desktop"), admin.Agent("laptop")
	admin.Dismiss(laptop)
	admin.Create("nightly", trivialSQL, "--daily", now().UTC().Add(11*time.Hour).Format(time.TimeOnly), "--zone", "UTC")
	morning := now().UTC().Truncate(time.Second).Add(time.Second)
	awaitClock(morning.Add(time.Millisecond))

	checkEqual(t, "the next round", admin.Update("nightly", "--daily", morning.Format(time.TimeOnly)).NextRound, morning.Add(day))
	laptop.Connect()
	rollCall(admin, now(), desktop, laptop)
	for _, agent := range []*rig.Agent{desktop, laptop} {
		checkExecuted(t, agent, "nightly")
		if next := admin.Queue(agent.Name)["nightly"]; !next.DueAt.Equal(morning.Add(day)) || next.Missed != 0 {
			t.Errorf("want %s due tomorrow with nothing missed, got %+v", agent.Name, next)
		}
	}
	checkNames(t, "nodes with runs", admin.Runs("nightly").Nodes())
}

func TestAnEditBeforeTheSplayedTimeLosesNoRun(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	agents := admin.Fleet(3)
	// The splay is a hash, so this tries until the edit has come between the round and a node's time.
	straddle := func(edit []string) rig.Schedule {
		for splay := 5 * time.Second; ; splay += time.Second {
			schedule := admin.Create(fmt.Sprint("splayed-", time.Now().UnixNano()), trivialSQL, "--every", "1h", "--splay", splay.String())
			before := admin.Queue(agents[0].Name)[schedule.Name]
			if admin.Update(schedule.Name, edit...); before.Round.Equal(schedule.StartsAt) && now().Before(before.DueAt) {
				return schedule
			}
		}
	}
	var schedules []rig.Schedule
	for _, edit := range [][]string{
		{"--description", "saved again"},
		{"--sql", "SELECT 2 AS two"},
		{"--every", "2h"},
		{"--daily", now().UTC().Add(11 * time.Hour).Format(time.TimeOnly), "--zone", "UTC"},
		{"--on-demand"},
		{"--splay", "none"},
		{"--target", "os:linux"},
	} {
		schedules = append(schedules, straddle(edit))
	}
	for _, schedule := range schedules {
		admin.AwaitCount(schedule.Name, len(agents))
	}
	rollCall(admin, now(), agents...)
	for _, schedule := range schedules {
		checkNames(t, "answers", admin.Runs(schedule.Name).Ended("ok").Nodes(), "node-00", "node-01", "node-02")
		for _, agent := range agents {
			checkExecuted(t, agent, schedule.Name, schedule.StartsAt)
		}
	}
}

func TestAnEditKeepsTheRunThatAnAbsentNodeOwes(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	laptop := admin.Agent("laptop")
	admin.Dismiss(laptop)
	schedule := admin.Create("owed", trivialSQL, "--every", "1h")
	admin.Update("owed", "--on-demand", "--sql", "SELECT 2 AS two")
	admin.Do("schedule", "pause", "owed")
	laptop.Connect()
	rollCall(admin, now(), laptop)
	checkExecuted(t, laptop, "owed")

	admin.Do("schedule", "resume", "owed")
	admin.AwaitCount("owed", 1)
	checkEqual(t, "the rows", only(t, admin.Results("owed")).Rows, []map[string]any{{"two": 2.0}})
	checkExecuted(t, laptop, "owed", schedule.StartsAt)
}

func TestPauseCancelsAndRunsNothingUntilResumed(t *testing.T) {
	begin(t)
	const every = time.Second
	admin := rig.StartServer(t, programs).Admin
	agent := admin.Agent("node")
	agent.Put("stall")
	schedule := admin.Create("busy", stallingSQL, "--every", every.String(), "--for", "1h", "--timeout", "1h")
	agent.AwaitStarted("busy")

	admin.Do("schedule", "pause", "busy")
	paused := now()
	stopped := only(t, admin.AwaitCount("busy", 1))
	checkCancelled(t, stopped, "the schedule was paused")
	agent.Remove("stall")
	checkEqual(t, "the state", admin.Show("busy").State, "paused")
	admin.AwaitQueued("node", "busy", "paused")
	rollCall(admin, paused.Add(3*every), agent)
	checkExecuted(t, agent, "busy", stopped.Round)

	requested := admin.RunNow("busy")
	checkEqual(t, "a run-now in the pause", only(t, admin.AwaitRound("busy", requested, 1)).Outcome, "ok")
	resuming := now()
	admin.Do("schedule", "resume", "busy")
	since := admin.AwaitRuns("busy", "two more runs", func(runs rig.Runs) bool { return len(runs.After(requested)) >= 2 }).After(requested)
	if first := since[0]; first.Round.Before(resuming) || first.Round.Sub(schedule.StartsAt)%every != 0 ||
		first.Missed > int(first.Round.Sub(resuming)/every) {
		t.Errorf("want a usual round from after the resume at %v, and none of the pause missed; got %v", resuming.UTC(), first)
	}
	checkEqual(t, "the end", admin.Show("busy").EndsAt, schedule.EndsAt)
}

func TestOnDemandRunsOnlyWhenAsked(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	desktop, laptop := admin.Agent("desktop"), admin.Agent("laptop")
	admin.Command("schedule", "create", "--sql", trivialSQL, "--on-demand", "--start", "+1h").Refused(t, "takes no time")
	admin.Create("asked", trivialSQL, "--on-demand")
	rollCall(admin, now(), desktop, laptop)
	admin.Dismiss(laptop)

	first := admin.RunNow("asked")
	admin.AwaitRound("asked", first, 1)
	second := admin.RunNow("asked")
	admin.AwaitRound("asked", second, 1)
	laptop.Connect()
	checkEqual(t, "the laptop's misses", only(t, admin.AwaitRound("asked", second, 2).On("laptop")).Missed, 1)
	checkExecuted(t, desktop, "asked", first, second)
	checkExecuted(t, laptop, "asked", second)
}

func TestALateResultKeepsTheLabelsThatItRanUnder(t *testing.T) {
	begin(t)
	server := rig.StartServer(t, programs)
	admin, link := server.Admin, rig.NewLink(t, server.NodeAddress)
	agents := []*rig.Agent{admin.Agent("in-flight", "--server", link.Address), admin.Agent("spooled", "--server", link.Address)}
	link.ToServer.Hold()
	schedule := admin.Create("pack", "SELECT 'a' AS v", "--statement", "b=SELECT 'b' AS v", "--every", "1h")
	for _, agent := range agents {
		agent.AwaitSpooled(schedule)
	}
	agents[1].Kill()
	admin.Update("pack", "--statement", "c=SELECT 'c' AS v")
	admin.Update("pack", "--statement", "d=SELECT 'd' AS v", "--statement", "e=SELECT 'e' AS v", "--statement", "b=SELECT 'new' AS v")
	link.ToServer.Release()
	agents[1].Connect()
	admin.AwaitRound("pack", schedule.StartsAt, 4)
	round := admin.RunNow("pack")
	admin.AwaitRound("pack", round, 6)

	for _, agent := range agents {
		var got []string
		for _, result := range admin.Results("pack", "--node", agent.Name) {
			got = append(got, fmt.Sprint(result.Revision, " ", result.Statement, " ", result.Rows))
		}
		checkNames(t, agent.Name, got, "1 1 [map[v:a]]", "1 b [map[v:b]]", "3 d [map[v:d]]", "3 e [map[v:e]]", "3 b [map[v:new]]")
		checkExecuted(t, agent, "pack", schedule.StartsAt, round)
	}
}

func TestAnEditOfDestinationsCountsFromThenOn(t *testing.T) {
	begin(t)
	server := rig.StartServer(t, programs)
	admin := server.Admin
	admin.Agent("node")
	removed, kept, added := server.FileDestination(admin, "removed"), server.FileDestination(admin, "kept"), server.FileDestination(admin, "added")
	admin.Create("feed", trivialSQL, "--every", "1h", "--to", "removed", "--to", "kept")
	before := admin.AwaitCount("feed", 1)
	admin.Command("schedule", "update", "feed", "--to", "nowhere").Refused(t, "nowhere")
	admin.Update("feed", "--to", "kept", "--to", "added")
	after := admin.AwaitRound("feed", admin.RunNow("feed"), 1)
	admin.Update("feed", "--to", "")
	admin.AwaitRound("feed", admin.RunNow("feed"), 1)
	// Delivery is in order, so a file that has this result has all that it will get of the others.
	admin.Update("feed", "--to", "removed,kept,added")
	last := admin.AwaitRound("feed", admin.RunNow("feed"), 1)

	for file, want := range map[string]rig.Runs{removed: {before[0], last[0]}, kept: {before[0], after[0], last[0]}, added: {after[0], last[0]}} {
		checkEqual(t, file, awaitDelivered(t, file, last).IDs(), want.IDs())
	}
}

func TestOnlyItsOwnerOrAnAdminChangesASchedule(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	owner, other := admin.User("owner", "analyst"), admin.User("other", "analyst")
	owner.Create("mine", trivialSQL)
	for i, change := range [][]string{{"update", "mine", "--every", "1h"}, {"pause", "mine"}, {"resume", "mine"}} {
		change = append([]string{"schedule"}, change...)
		other.Command(change...).Refused(t, "belongs to owner")
		checkEqual(t, "the revision after a refusal", other.Show("mine").Revision, i+1)
		[]*rig.Client{admin, owner}[i%2].Do(change...)
	}
	other.Command("schedule", "run", "mine").Refused(t, "belongs to owner")
	owner.RunNow("mine")
	if shown := other.Show("mine"); shown.Owner != "owner" || shown.Revision != 4 {
		t.Errorf("after three changes, got %+v", shown.Schedule)
	}
}
