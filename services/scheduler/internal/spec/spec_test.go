package spec

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/trigger"
)

const sql = `"statements":[{"sql":"SELECT 1"}]`

// at is a time of day on 1 March 2027, which hours past 24 leave.
func at(hour, minute int) trigger.Instant {
	return trigger.At(time.Date(2027, 3, 1, hour, minute, 0, 0, time.UTC))
}

func parse(t *testing.T, fields ...string) *schedulev1.Schedule {
	t.Helper()
	s := new(schedulev1.Schedule)
	if err := protojson.Unmarshal([]byte("{"+strings.Join(fields, ",")+"}"), s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestDefaults(t *testing.T) {
	const given = sql + `,"name":"schedule-0000002a","uid":"000000000000002a","owner":"ana","revision":1,"timeout":"60s","past":{},
		"createTime":"2027-03-01T13:00:00Z","updateTime":"2027-03-01T13:00:00Z"`
	const now = `"startTime":"2027-03-01T13:00:00Z","defaultStart":true`
	for asked, want := range map[string]string{
		`"owner":"root","deleteTime":"2027-01-01T00:00:00Z","target":" * "`: `"trigger":{"every":"86400s"},` + now,
		`"trigger":{"once":{}},"startTime":"2027-03-05T00:00:00Z"`:          `"trigger":{"once":{}},"startTime":"2027-03-05T00:00:00Z","endTime":"2027-03-06T00:00:00Z"`,
		`"trigger":{"every":"900s","zone":"UTC"},"duration":"864000s"`:      `"trigger":{"every":"900s"},"duration":"864000s","endTime":"2027-03-11T13:00:00Z",` + now,
		`"trigger":{"daily":"9am","zone":"node","systemZone":"UTC"}`:        `"trigger":{"daily":"9am","zone":"node"},` + now,
		`"rollout":{"stages":[5]}`: `"trigger":{"every":"86400s"},"rollout":{"stages":[5,100],"haltPercent":10},
			"rolloutProgress":{"state":"STATE_ROLLING","revision":1,"startTime":"2027-03-01T13:00:00Z"},` + now,
	} {
		if got, err := New(parse(t, sql, asked), 42, "ana", at(13, 0)); err != nil || !proto.Equal(got, parse(t, given, want)) {
			t.Errorf("%s: got %v, %v; want %s", asked, got, err, want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for asked, want := range map[string]string{
		sql + `,"trigger":{"once":{}},"duration":"60s"`:                              "no duration",
		sql + `,"trigger":{"once":{}},"startTime":"2027-02-01T00:00:00Z"`:            "would have ended",
		sql + `,"duration":"3600s","startTime":"2027-03-01T12:00:00Z"`:               "would have ended",
		sql + `,"startTime":"1969-01-01T00:00:00Z"`:                                  "from 1970",
		sql + `,"startTime":"9999-01-01T00:00:00Z"`:                                  "100 years",
		sql + `,"trigger":{"every":"315576000000s"}`:                                 "100 years",
		sql + `,"trigger":{"onDemand":{}},"startTime":"2027-03-05T00:00:00Z"`:        "takes no time",
		sql + `,"trigger":{"daily":"09:00"}`:                                         "needs a zone",
		sql + `,"trigger":{"daily":"09:00","zone":"Local"}`:                          "no zone",
		sql + `,"trigger":{"cron":"0 0 30 2 *","zone":"UTC"}`:                        "never fire",
		sql + `,"trigger":{"every":"60s"},"splay":"61s"`:                             "at most the interval",
		sql + `,"trigger":{"once":{}},"catchUp":"CATCH_UP_SHIFT"`:                    "only for the trigger every",
		sql + `,"trigger":{"once":{}},"catchUp":"CATCH_UP_SKIP"`:                     "has none",
		sql + `,"rollout":{"stages":[10,10]}`:                                        "larger than the last",
		sql + `,"name":"a","target":"rows:a"`:                                        "its own rows",
		`"name":"a"`:                                                                 "no SQL",
		`"statements":[{"sql":"SELECT 1","label":"a"},{"sql":"SELECT 2"}]`:           "label of its own",
		`"statements":[{"sql":"SELECT 1","key":["a"]}]`:                              "tracked",
		`"statements":[{"sql":"SELECT 1","label":"a","discovery":["DROP TABLE x"]}]`: "discovery query 1 of a",
	} {
		if _, err := New(parse(t, asked), 42, "ana", at(13, 0)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", asked, err, want)
		}
	}
}
