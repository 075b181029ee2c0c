package priorities

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/trigger"
)

func config(t *testing.T, text string) *priorityv1.Config {
	t.Helper()
	c := new(priorityv1.Config)
	if err := protojson.Unmarshal([]byte(text), c); err != nil {
		t.Fatal(err)
	}
	return c
}

// withPolicies has ana at base 10 and extra 5.
func withPolicies(policies string) string {
	return `{"groups":[{"name":"g","basePriority":10,"users":[{"name":"ana","extraPriority":5}],"policies":[` + policies + `]}]}`
}

func compile(t *testing.T, text string) *arbiter.Policy {
	t.Helper()
	policy, err := Compile(config(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestTheWorkedExampleOfAgeing(t *testing.T) {
	ana := &arbiter.Who{User: "ana"}
	p := compile(t, withPolicies(`{"standard":{"queuedIncrement":10,"queuedIncrementInterval":"5s","priorityLimit":50}},
		{"standard":{"queuedIncrement":1,"queuedIncrementInterval":"1s","priorityLimit":30}}`))
	for queued, want := range map[time.Duration]int64{0: 15, 4: 19, 5: 30, 9: 30, 10: 40, 15: 50, 86400: 50} {
		queued *= time.Second
		var inPieces arbiter.Age
		for left := queued; left > 0; left -= 700 * time.Millisecond {
			inPieces = p.Older(ana, inPieces, arbiter.Queued, min(left, 700*time.Millisecond))
			inPieces = p.Older(ana, p.Older(ana, inPieces, arbiter.Idle, time.Hour), arbiter.Scheduled, time.Second)
		}
		age := p.Older(ana, arbiter.Age{}, arbiter.Queued, queued)
		if got := p.At(0).Priority(ana, age.Gain); got != want || inPieces.Gain != age.Gain {
			t.Errorf("after %v: %d, or %d more in pieces; want %d", queued, got, inPieces.Gain, want)
		}
	}
	live := &arbiter.Who{User: "ana", Live: true}
	if age := p.Older(live, arbiter.Age{}, arbiter.Queued, time.Minute); p.At(0).Priority(live, age.Gain) != 1015 {
		t.Errorf("a limit changed a priority that was above it by %d", age.Gain)
	}
}

func TestDailySchedules(t *testing.T) {
	const evening = `{"dailySchedule":{"zone":"America/New_York","changes":[
		{"at":"6:30 PM","priorityChange":100,"priorityLimit":80},{"at":"6:00","priorityChange":0}]}}`
	const lunch = `,{"dailySchedule":{"zone":"UTC","changes":[{"at":"17:00","priorityChange":-30,"priorityLimit":-99},{"at":"00:00","priorityChange":7}]}}`
	for _, c := range []struct {
		policies, at string
		gain, want   int64
	}{
		{evening, "2027-01-04T18:29:59-05:00", 10, 25},
		{evening, "2027-01-04T18:30:00-05:00", 10, 80},
		{evening, "2027-01-05T05:59:59-05:00", 10, 80},
		{evening, "2027-01-05T06:00:00-05:00", 10, 25},
		{evening, "2027-07-05T18:30:00-04:00", 10, 80},
		{evening, "2027-01-04T20:00:00-05:00", 75, 90},
		{evening + lunch, "2027-01-04T17:00:00Z", 10, -5},
		{evening + lunch, "2027-01-04T23:45:00Z", 10, 80},
		{evening + lunch, "2027-01-05T00:00:00Z", 10, 87},
	} {
		at, err := time.Parse(time.RFC3339, c.at)
		if err != nil {
			t.Fatal(err)
		}
		moment, ana := compile(t, withPolicies(c.policies)).At(trigger.At(at)), &arbiter.Who{User: "ana"}
		var sum int64
		for _, term := range moment.Explain(ana, arbiter.Age{Gain: c.gain}) {
			sum += term.Change
		}
		if got := moment.Priority(ana, c.gain); got != c.want || sum != c.want {
			t.Errorf("at %s with %d from ageing: %d, explained as %d; want %d", c.at, c.gain, got, sum, c.want)
		}
	}
}

func TestByDefaultLiveQueriesGoFirstAndStarveNothing(t *testing.T) {
	p, schedule := compile(t, `{}`), &arbiter.Who{User: "anyone"}
	live, urgent := p.At(0).Priority(&arbiter.Who{Live: true}, 0), p.At(0).Priority(&arbiter.Who{Live: true, Urgent: true}, 0)
	aged := p.At(0).Priority(schedule, p.Older(schedule, arbiter.Age{}, arbiter.Queued, time.Hour).Gain)
	if p.At(0).Priority(schedule, 0) >= live || aged != live || live >= p.Untouchable || urgent != p.Untouchable {
		t.Errorf("live %d, urgent %d, an aged schedule %d", live, urgent, aged)
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	for text, want := range map[string]string{
		withPolicies(`{"standard":{"priorityLimit":9,"queuedIncrement":1,"queuedIncrementInterval":"0s"}}`):  "group g: policies[0].standard.queuedIncrementInterval",
		withPolicies(`{"standard":{"priorityLimit":9,"scheduledIncrement":1}}`):                              "policies[0].standard.scheduledIncrementInterval",
		withPolicies(`{"standard":{"priorityLimit":9,"queuedIncrement":-1,"queuedIncrementInterval":"1s"}}`): "standard.queuedIncrement: -1",
		withPolicies(`{"standard":{"priorityLimit":"9223372036854775807"}}`):                                 "standard.priorityLimit: 9223372036854775807",
		withPolicies(`{"standard":{}}`): "priorityLimit: it is missing",
		withPolicies(`{}`):              "policies[0]: give either",
		withPolicies(`{"dailySchedule":{"zone":"UTC","changes":[{"at":"25:00"}]}}`):                 `policies[0].dailySchedule.changes[0].at: "25:00"`,
		withPolicies(`{"dailySchedule":{"zone":"UTC","changes":[{"at":"18:00"},{"at":"6pm"}]}}`):    "changes[1].at: another change",
		withPolicies(`{"dailySchedule":{"changes":[{"at":"18:00"}]}}`):                              "dailySchedule.zone",
		withPolicies(`{"dailySchedule":{"zone":"UTC"}}`):                                            "dailySchedule.changes",
		`{"groups":[{"name":"a","users":[{"name":"ana"}]},{"name":"b","users":[{"name":"ana"}]}]}`:  "group b: users[0].name: ana is also in the group a",
		`{"groups":[{"name":"a","users":[{"name":"ana","extraPriority":"-9223372036854775808"}]}]}`: "users[0].extraPriority",
		`{"groups":[{"name":"a"},{"name":"a"}]}`:                                                    "two groups",
		`{"groups":[{"name":"a b"}]}`:                                                               "name: write",
		`{"settings":{"budget":0}}`:                                                                 "budget: 0",
		`{"settings":{"maxPreemptions":101}}`:                                                       "maxPreemptions",
	} {
		if _, err := Compile(config(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	for fields, want := range map[string]string{
		`"priorityLimit":50,"queuedIncrement":100,"queuedIncrementInterval":"1s"`:                                                        "preempted at most 3 times",
		`"priorityLimit":10,"queuedIncrement":100,"queuedIncrementInterval":"1s"`:                                                        "raises nothing",
		`"priorityLimit":2000000,"scheduledIncrement":1,"scheduledIncrementInterval":"1s"`:                                               "untouchable",
		`"priorityLimit":50,"queuedIncrement":2,"queuedIncrementInterval":"2s","scheduledIncrement":1,"scheduledIncrementInterval":"1s"`: "",
	} {
		c := Complete(config(t, withPolicies(`{"standard":{`+fields+`}}`)))
		if got := strings.Join(Warnings(c.GetGroups()[Find(c, "g")], c.GetSettings()), "\n"); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}
