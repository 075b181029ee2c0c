package spec

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/trigger"
)

// life is a stored schedule through its edits.
type life struct {
	*testing.T
	*catalog.Schedule
}

func create(t *testing.T, now trigger.Instant, fields ...string) *life {
	t.Helper()
	s, err := New(parse(t, append(fields, sql)...), 42, "ana", now)
	l := &life{T: t}
	l.store(s, err)
	return l
}

func (l *life) store(s *schedulev1.Schedule, err error) {
	l.Helper()
	if err == nil && s != nil {
		l.Schedule, err = catalog.Compile(s)
	}
	if err != nil {
		l.Fatal(err)
	}
}

func (l *life) edit(now trigger.Instant, edit Edit) {
	l.Helper()
	l.store(Change(l.Schedule.Schedule, now, edit))
}

func (l *life) setting(fields string) Edit {
	asked := parse(l.T, fields)
	var mask []string
	asked.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		mask = append(mask, string(field.Name()))
		return true
	})
	return Update(asked, mask)
}

func (l *life) rounds(until trigger.Instant) (rounds []trigger.Instant) {
	for round := l.Rounds("").After(trigger.None); round < until; round = l.Rounds("").After(round) {
		rounds = append(rounds, round)
	}
	return rounds
}

func (l *life) expect(until trigger.Instant, want ...trigger.Instant) {
	l.Helper()
	if got := l.rounds(until); !slices.Equal(got, want) {
		l.Errorf("rounds %v, want %v", got, want)
	}
}

// Scenario 3.
func TestAnEditFiresNothingInThePast(t *testing.T) {
	l := create(t, at(-20, 0), `"trigger":{"daily":"23:00","zone":"UTC"}`)
	l.edit(at(12, 0), l.setting(`"trigger":{"daily":"05:00"}`))
	l.expect(at(48, 0), at(-1, 0), at(29, 0))
}

func TestANewIntervalKeepsTheStart(t *testing.T) {
	l := create(t, at(13, 0), `"trigger":{"every":"3600s"}`)
	l.edit(at(14, 5), l.setting(`"trigger":{"every":"900s"}`))
	l.expect(at(14, 31), at(13, 0), at(14, 0), at(14, 15), at(14, 30))
}

func TestAPauseHasNoRoundsAndKeepsTheEnd(t *testing.T) {
	l := create(t, at(13, 0), `"trigger":{"every":"3600s"},"duration":"18000s"`)
	l.edit(at(13, 30), Pause)
	l.edit(at(14, 30), Request(7))
	l.edit(at(14, 40), Request(7))
	l.edit(at(15, 30), Resume)
	l.expect(at(99, 0), at(13, 0), at(14, 30)+1, at(16, 0), at(17, 0))
	if _, err := Change(l.Schedule.Schedule, at(18, 0), Request(8)); err == nil || !strings.Contains(err.Error(), "has ended") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestOneThatWasCreatedPausedStartsWhenResumed(t *testing.T) {
	l := create(t, at(13, 0), `"paused":true`)
	l.edit(at(15, 7), Resume)
	l.expect(at(48, 0), at(15, 7), at(39, 7))
}

func TestAnEditThatChangesNothingStoresNothing(t *testing.T) {
	const fields = `"trigger":{"daily":"09:00","zone":"UTC"},"destinations":["b","a"],"rollout":{"stages":[1]},"target":"a=b, c"`
	l := create(t, at(13, 0), fields, `"duration":"60s"`)
	if next, err := Change(l.Schedule.Schedule, at(20, 0), l.setting(fields)); next != nil || err != nil {
		t.Errorf("got %v, %v", next, err)
	}
}

func TestLateAnswersFindTheirLabels(t *testing.T) {
	l := create(t, at(13, 0))
	l.edit(at(14, 0), l.setting(`"statements":[{"label":"a","sql":"SELECT 1"},{"label":"b","sql":"SELECT 2"}]`))
	if !slices.Equal(l.Labels(1), []string{""}) || !slices.Equal(l.Labels(2), []string{"a", "b"}) {
		t.Errorf("got %q and %q", l.Labels(1), l.Labels(2))
	}
}

func TestAFormerReleasesScheduleOpens(t *testing.T) {
	data, err := proto.Marshal(parse(t, sql, `"uid":"000000000000002a","revision":1,"trigger":{"every":"3600s"},"timeout":"60s",
		"destinations":["b","a"],"createTime":"2027-03-01T13:00:00Z","startTime":"2027-03-01T13:00:00Z"`))
	if err != nil {
		t.Fatal(err)
	}
	l := &life{T: t}
	l.store(catalog.Format.Decode(append([]byte{1}, data...)))
	l.edit(at(13, 10), l.setting(`"destinations":["a","b"]`))
	l.edit(at(14, 10), Pause)
	if l.expect(at(20, 0), at(13, 0), at(14, 0)); l.GetRevision() != 2 || !l.GetDefaultStart() {
		t.Errorf("got %v", l.Schedule.Schedule)
	}
}

// However many edits there are, each leaves the earlier rounds and their numbers as they were.
func TestEditsNeverChangeThePast(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	now := at(0, 0)
	l := create(t, now)
	for i := range 2500 {
		now = now.Add(time.Duration(r.IntN(3)*r.IntN(600_000)) * time.Millisecond)
		before, last := l.Rounds(""), max(now-1, trigger.At(l.GetUpdateTime().AsTime())-1)
		l.edit(now, []Edit{
			Pause, Resume, Resume, Request(r.Uint64()), Request(r.Uint64()), l.setting(`"trigger":{"every":"70s"}`),
			l.setting(`"trigger":{"cron":"*/3 * * * *","zone":"Asia/Kolkata"}`), l.setting(`"trigger":{"onDemand":{}}`),
		}[r.IntN(8)])
		if after := l.Rounds(""); after.Count(last) != before.Count(last) || after.Latest(last) != before.Latest(last) {
			t.Fatalf("edit %d: round %d at %d became round %d at %d", i, before.Count(last), before.Latest(last), after.Count(last), after.Latest(last))
		}
	}
	if past := l.GetPast(); len(past.GetSpans()) != keptSpans || len(past.GetRequests()) != keptRequests {
		t.Errorf("it keeps %d spans and %d requests", len(past.GetSpans()), len(past.GetRequests()))
	}
}
