package e2e

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/e2e/rig"
)

const (
	// marksSQL has a row for each file that Agent.Put made under a name that begins with "mark".
	marksSQL = "SELECT filename FROM file WHERE directory = '" + rig.Home + "' AND filename LIKE 'mark%'"
	// brittleSQL fails on a node that has the file "broken", and elsewhere has one row.
	brittleSQL      = "SELECT count(json(filename)) AS n FROM file WHERE path = '" + rig.Home + "/broken'"
	brittleMarksSQL = marksSQL + " UNION ALL SELECT n FROM (" + brittleSQL + ") WHERE n > 0"
	// stallingSQL never ends on a node that has the file "stall", and elsewhere has one row.
	stallingSQL = "SELECT count(*) AS n FROM generate_series(1, 1 + 1000000000000 * (SELECT count(*) FROM file WHERE path = '" + rig.Home + "/stall'))"
)

func checkEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func checkNames(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func checkSays(t *testing.T, text string, says ...string) {
	t.Helper()
	for _, words := range says {
		if !strings.Contains(text, words) {
			t.Errorf("%q lacks %q", text, words)
		}
	}
}

func checkCancelled(t *testing.T, run rig.Run, reason string) {
	t.Helper()
	if run.Outcome != "cancelled" || !strings.Contains(run.Error, reason) {
		t.Errorf("want a run that was cancelled because %s, got %v", reason, run)
	}
}

// checkExecuted asserts that an agent began exactly these rounds of a schedule, each once.
func checkExecuted(t *testing.T, agent *rig.Agent, schedule string, want ...time.Time) {
	t.Helper()
	var got []time.Time
	for _, start := range agent.Started(schedule) {
		got = append(got, time.UnixMilli(start.RoundMs).UTC())
	}
	if !slices.EqualFunc(got, want, time.Time.Equal) {
		t.Errorf("%s executed the rounds %v of %s, want %v", agent.Name, got, schedule, want)
	}
}

// executors are the names of the agents that have begun a schedule.
func executors(schedule string, agents []*rig.Agent) (names []string) {
	for _, agent := range agents {
		if len(agent.Started(schedule)) > 0 {
			names = append(names, agent.Name)
		}
	}
	return names
}

// endSoon moves a schedule's end to just after now.
func endSoon(t *testing.T, admin *rig.Client, schedule rig.Schedule) {
	t.Helper()
	rig.Poll(t, func() error {
		duration := time.Since(schedule.StartsAt).Truncate(time.Second) + 2*time.Second
		_, err := admin.Command("schedule", "update", schedule.Name, "--for", duration.String()).Try(t.Context())
		return err
	})
}

// ahead returns a whole second that was still to come when prepare had set things up for it. On a
// busy machine it calls prepare again with a later one, so names must differ from call to call.
func ahead(prepare func(at time.Time)) time.Time {
	for lead := 4 * time.Second; ; lead *= 2 {
		at := time.Now().Add(lead).Truncate(time.Second).UTC()
		if prepare(at); time.Now().Before(at) {
			return at
		}
	}
}
