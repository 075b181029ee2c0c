package e2e

import (
	"strings"
	"testing"

	"github.com/muster/muster/e2e/rig"
)

func groupDocument(name string, lines ...string) string {
	return strings.Join(append([]string{"kind: Group", "name: " + name}, lines...), "\n")
}

func TestSimulateNeedsNoServer(t *testing.T) {
	begin(t)
	type simulated struct {
		Bunch       string
		Started     float64 `json:"started_s"`
		Finished    float64 `json:"finished_s"`
		Preemptions int
		Priority    int `json:"start_priority"`
	}
	simulate := func(args ...string) rig.Command {
		return programs.Muster(append([]string{"priority", "simulate"}, args...)...).WithEnv("MUSTER_CONFIG=absent.yaml")
	}
	out := simulate("../examples/simulate.yaml", "-o", "jsonl").Says(t, "Warning: group analysts: policies[0]")
	checkEqual(t, "the outcomes", rig.Lines[simulated](t, out),
		[]simulated{{"inventory", 0, 135, 200, 20}, {"report", 44, 60, 0, 25}, {"incident", 10, 14.5, 0, 1500}})
	checkSays(t, string(simulate("../examples/simulate.yaml").Output(t)), "inventory  #####x.###", "x preempted")
	simulate(saved(t, "f.yaml", "budget: 0")).Refused(t, "f.yaml:1: budget:", "f.yaml:1: bunches:")
}

func TestGroupsAndSettingsFromTheCommandLine(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	group := func(args ...string) rig.Command { return admin.Command(append([]string{"group"}, args...)...) }
	shows := func(says ...string) {
		t.Helper()
		checkSays(t, string(group("show", "team").Output(t)), says...)
	}
	group("create", "team", "--dry-run").Says(t, "Dry run")
	group("create", "team", "--base-priority", "010", "--user", "ana=5", "--user", "bob", "--queued", "10/5s", "--scheduled", "1/10s", "--limit", "50",
		"--daily", "6:30 PM=+100,limit=80", "--daily", "6:00=0").WithEnv("TZ=Asia/Tokyo").Says(t, "Warning: group team: policies[0] raises a queued bunch faster")
	shows("base priority:  10\n", "ana=5, bob\n", "+10 every 5s queued, +1 every 10s scheduled, up to 50\n", "daily in Asia/Tokyo, from 6:30 PM +100 up to 80, from 6:00 +0\n")
	group("update", "team", "--remove-user", "bob", "--user", "ana,cy=-1", "--limit", "70", "--daily", "9:00=-5").WithEnv("TZ=UTC").Output(t)
	group("update", "team", "--limit", "71", "--dry-run").Says(t, "Dry run")
	shows("ana=5, cy=-1\n", "+1 every 10s scheduled, up to 70\n", "daily in Asia/Tokyo, from 9:00 -5\n")
	group("update", "team", "--standard", "queued=1/1s,limit=30", "--standard", "scheduled=2/1m,limit=40", "--daily", "none").Output(t)
	checkEqual(t, "the group as data", string(group("show", "team", "-o", "jsonl").Output(t)), `{"name":"team","base_priority":10,`+
		`"users":[{"name":"ana","extra_priority":5},{"name":"cy","extra_priority":-1}],"policies":[`+
		`{"kind":"standard","priority_limit":30,"queued_increment":1,"queued_increment_interval_s":1,"scheduled_increment":0,"scheduled_increment_interval_s":0},`+
		`{"kind":"standard","priority_limit":40,"queued_increment":0,"queued_increment_interval_s":0,"scheduled_increment":2,"scheduled_increment_interval_s":60}`+
		`],"managed_by":""}`+"\n")

	group("create", "other").Output(t)
	for line, says := range map[string]string{
		"create a --queued 1/0s --limit 5":             "policies[0].standard.queuedIncrementInterval: write an interval from 1s",
		"create a --user ana":                          "group a: users[0].name: ana is also in the group team",
		"update other --user ana":                      "group other: users[0].name: ana is also in the group team",
		"create a --base-priority 9223372036854775807": "basePriority: 9223372036854775807 is out of range",
		"create a --daily 25:00=1":                     `"25:00" is no time of day`,
		"create a --daily 1:00=1 --zone Mars/Olympus":  "policies[0].dailySchedule.zone: there is no zone",
		"create a --queued 1/1s":                       "give a --limit",
		"create team":                                  "already a group team",
		"update team --limit 5":                        "has 2 standard policies",
		"update team --remove-user bob":                `"bob" is not in the group`,
		"update team":                                  "nothing to change",
		"delete absent --dry-run":                      `there is no group "absent"`,
	} {
		group(strings.Fields(line)...).Refused(t, says)
	}
	group("delete", "team", "--dry-run").Says(t, "Dry run")
	group("delete", "team", "other", "default").Says(t, "Deleted team.", "again as it began")
	checkEqual(t, "the groups", rig.List[struct{ Name string }](admin, "group", "list"), []struct{ Name string }{{"default"}})

	admin.Do("priority", "settings", "--budget", "7", "--untouchable", "8", "--live-query", "-9", "--max-preemptions", "0")
	admin.Do("priority", "settings", "--budget", "1", "--dry-run")
	admin.Do("priority", "settings", "--untouchable", "default")
	admin.Command("priority", "settings", "--budget", "0").Refused(t, "budget: 0 is out of range")
	checkEqual(t, "the settings", string(admin.Do("priority", "settings", "-o", "jsonl")),
		`{"budget":7,"untouchable_priority":1000000,"live_query_priority":-9,"max_preemptions":0}`+"\n")
}

func TestApplyKeepsGroupsAndSettings(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	ana := admin.User("ana", "analyst")
	const example = "../examples/priorities.yaml"
	checkApply(t, admin, "update fleet, create inventory, create responders", example, "--dry-run")
	checkExport(t, admin, "")
	admin.Command("apply", "-f", example).Says(t, "Warning: group/inventory: policies[0] raises")
	checkApply(t, ana, "", example, "--prune")
	exported := string(admin.Do("export"))
	checkSays(t, exported, "kind: PrioritySettings\nbudget: 500\n", "at: 6:30 PM", "queuedIncrementInterval: 1m")
	checkApply(t, admin, "", saved(t, "export.json", string(admin.Do("export", "-o", "json"))), "--prune")

	// rui moves to a new group, sam out of one that is pruned, and cmdb to the default group.
	moved := saved(t, "moved.yaml", groupDocument("a", "users: [name: rui]"), groupDocument("inventory", "users: [name: sam]"),
		groupDocument("default", "users: [{name: cmdb, extraPriority: 1}]"))
	admin.Command("apply", "-f", moved).Refused(t, "moved.yaml:3: group/a: users[0].name: rui is also in the group responders", "nothing was changed")
	ana.Command("apply", "-f", moved, "--prune").Refused(t, "moved.yaml:1: group/a:", "admin")
	checkExport(t, admin, exported)
	checkApply(t, admin, "create a, update default, update inventory, delete responders", moved, "--prune")
	checkExport(t, admin, "---\n"+groupDocument("inventory", "users:", "  - name: sam\n"), "group/inventory")

	checkApply(t, admin, "update fleet, delete a, delete default, delete inventory", saved(t, "f.yaml", "kind: PrioritySettings"), "--prune")
	checkExport(t, admin, "")
	checkApply(t, ana, "", saved(t, "f.yaml", string(admin.Do("export", "group/default", "prioritysettings/fleet"))))
	admin.Command("apply", "-f", saved(t, "bad.yaml", "kind: PrioritySettings\nmaxPreemptions: 101",
		groupDocument("a", "policies:", "- dailySchedule:", "    changes: [at: '6:00']"),
	)).Refused(t, "bad.yaml:2: prioritysettings/fleet: maxPreemptions:", "bad.yaml:7: group/a: policies[0].dailySchedule.zone: it is missing")
}
