package simulation

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/arbiter/simulate"
)

func play(t *testing.T, text string) (outcomes []simulate.Outcome, warnings []string, _ error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("f", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := Read("f")
	if err != nil {
		return nil, nil, err
	}
	outcomes, err = s.Run()
	return outcomes, s.Warnings, err
}

func TestTwoBunchesThatOvertakeEachOtherAreDrawn(t *testing.T) {
	outcomes, warnings, err := play(t, `
budget: 1                      # runs in flight
untouchablePriority: 1000000
groups:
  - name: analysts
    basePriority: 0
    users: [{name: ana, extraPriority: 0}]
    policies:
      - standard: {priorityLimit: 100000, queuedIncrement: 100, queuedIncrementInterval: 1s,
                   scheduledIncrement: 0, scheduledIncrementInterval: 1s}
      - dailySchedule: {zone: UTC, changes: [{at: "6:30 PM", priorityChange: 0, priorityLimit: 50}]}
bunches:
  - {name: a, user: ana, arrives: 0s, runs: 1, runTime: 10s}
  - {name: b, user: ana, arrives: 0s, runs: 1, runTime: 10s}
`)
	if err != nil || len(warnings) != 1 {
		t.Fatal(err, warnings)
	}
	const want = `a  ##x...####x...####x...####################
b  ..####x...####x...####x...................####################
   |---------|---------|---------|---------|---------|---------|--
   0         5s        10s       15s       20s       25s       30s
`
	if got := Timeline(outcomes); !strings.HasPrefix(got, want) || !strings.Contains(got, "A column is 500ms") {
		t.Errorf("got\n%s", got)
	}
}

func TestEachOptionalFieldCounts(t *testing.T) {
	const nightly = "groups: [{kind: Group, name: g, users: [name: ana], policies: [dailySchedule: {zone: Asia/Tokyo, changes: " +
		"[{at: '18:30', priorityChange: 7}, {at: '10:00', priorityChange: 0}]}]}]\n"
	for _, c := range []struct {
		head, bunch string
		started     time.Duration
		priority    int64
	}{
		{"", "", time.Second, 0},
		{"slots: 1", "", 10 * time.Second, 0},
		{"budget: 1", "live: true", time.Second, 1000},
		{"budget: 1\nliveQueryPriority: -1", "live: true", 10 * time.Second, -1},
		{"budget: 1\nmaxPreemptions: 0", "live: true", 10 * time.Second, 1000},
		{"budget: 1\nuntouchablePriority: 2000", "urgent: true", time.Second, 2000},
		{nightly + "budget: 1", "user: ana", time.Second, 7},
		{nightly + "budget: 1\nstart: 2027-06-01T11:29:56+02:00", "user: ana", 4 * time.Second, 7},
	} {
		outcomes, _, err := play(t, c.head+"\nbunches: [{name: a, runTime: 10s}, {name: b, arrives: 1s, runTime: 250ms, "+c.bunch+"}]")
		if err != nil {
			t.Fatal(err)
		}
		if b := outcomes[1]; b.Started != c.started || b.Finished != c.started+250*time.Millisecond || b.StartPriority != c.priority {
			t.Errorf("%+v: got %+v", c, b)
		}
	}
}

func TestAMistakeIsPlacedAndNamed(t *testing.T) {
	const policy = "groups:\n- name: g\n  policies:\n  - "
	for text, want := range map[string]string{
		policy + "standard:\n      priorityLimit: 5\n      queuedIncrementInterval: 0s": "f:8: groups[0].policies[0].standard.queuedIncrementInterval: write an interval",
		policy + "standard: {queuedIncrement: 1}":                                       "f:6: groups[0].policies[0].standard.priorityLimit: it is missing",
		policy + "dailySchedule:\n      zone: UTC\n      changes:\n      - at: 25:00":   `f:9: groups[0].policies[0].dailySchedule.changes[0].at: "25:00" is no time`,
		policy + "dailySchedule: {changes: [at: '6:00']}":                               "f:6: groups[0].policies[0].dailySchedule.zone: it is missing",
		policy + "{standard: {priorityLimit: 1}, dailySchedule: {}}":                    "f:6: groups[0].policies[0]: it has both",

		"groups:\n- {name: z, users: [name: ana]}\n- {name: g, users: [name: ana]}": "f:5: groups[1].users[0].name: ana is also in the group z",
		"groups:\n- name: g\n- name: g":                                             "f:5: groups[1].name: two groups have it",
		"groups: [{name: g, basePriority: 9223372036854775807}]":                    "f:3: groups[0].basePriority: 9223372036854775807 is out of range",
		"groups: [{name: g, kind: Schedule}]":                                       "f:3: groups[0].kind:",

		"budget: 99999999999999999999":                       "f:3: budget: cannot read",
		"budget: 0":                                          "f:3: budget: 0 is out of range",
		"slots: 0":                                           "f:3: slots:",
		"start: 2027-01-01 13:00":                            "f:3: start:",
		"- {name: a, runTime: 1s}":                           `f:3: bunches[1].name: bunches[0] is also "a"`,
		"- {name: b}":                                        "f:3: bunches[1].runTime:",
		"- {name: b, runTime: 1s, runs: 0}":                  "f:3: bunches[1].runs:",
		"- {name: b, runTime: 1s, runs: 1000000}":            "f:3: bunches[1].runs: all bunches together",
		"- {name: b, runTime: 1s, arrives: 400d}":            "f:3: bunches[1].arrives:",
		"- {name: b, runTime: 365d, runs: 400}\nbudget: 1":   "f:1: bunches: the load takes more than 100 years",
		strings.Repeat("- {name: b}\n", simulate.MaxBunches): "f:1: bunches: give 1 to 10000",
	} {
		if _, _, err := play(t, "bunches:\n- {name: a, runTime: 1s}\n"+text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q: got %v, want %q", text, err, want)
		}
	}
}

func TestAMisspeltUserIsWarnedOf(t *testing.T) {
	_, warnings, err := play(t, "groups: [{name: g, users: [name: maria]}]\nbunches: [{name: a, user: marai, runTime: 1s}, {name: b, user: bob, runTime: 1s}]")
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "did you mean maria?") {
		t.Errorf("got %q, %v", warnings, err)
	}
}

func TestTheTimelineIsBounded(t *testing.T) {
	for _, runTime := range []string{"1ms", "7s", "365d"} {
		text := "budget: 1\nbunches:\n"
		for i := range 80 {
			text += fmt.Sprintf("- {name: %d%s, runTime: %s}\n", i, strings.Repeat("long", 20), runTime)
		}
		outcomes, _, err := play(t, text)
		lines := strings.Split(Timeline(outcomes), "\n")
		if err != nil || len(lines) > maxRows+6 || !strings.Contains(lines[len(lines)-2], "first 50 of 80") {
			t.Fatalf("%s: got %q, %v", runTime, lines, err)
		}
		for i, line := range lines {
			if len(line) > 104 || i < maxRows && !strings.Contains(line, "#") {
				t.Errorf("%s: the line %q", runTime, line)
			}
		}
	}
}
