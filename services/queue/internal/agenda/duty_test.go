package agenda

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/services/queue/internal/roster"
)

// The schedule is created at 100 for env=dev, and is for env in (prod,staging) from 500 on.
func TestASpellFollowsTheTargetAndTheLabelsTogether(t *testing.T) {
	created := timestamppb.New(time.UnixMilli(100))
	s, err := catalog.Compile(&schedulev1.Schedule{
		Uid: "0000000000000001", CreateTime: created, StartTime: created, Target: "env in (prod,staging)",
		Trigger: &schedulev1.Trigger{Kind: &schedulev1.Trigger_Once{}},
		Past:    &schedulev1.Past{Targets: []*schedulev1.Past_Target{{Target: "env=dev", UntilMs: 500}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	type step struct {
		at  trigger.Instant
		env string
	}
	for name, c := range map[string]struct {
		steps          []step
		entered, until trigger.Instant
	}{
		"never in":             {[]step{{50, "test"}}, 100, 0},
		"in by the edit":       {[]step{{50, "prod"}}, 500, trigger.Never},
		"out by the edit":      {[]step{{50, "dev"}}, 100, 500},
		"moved within it":      {[]step{{50, "prod"}, {700, "staging"}}, 500, trigger.Never},
		"out and back":         {[]step{{50, "prod"}, {700, ""}, {800, "prod"}}, 800, trigger.Never},
		"in and out":           {[]step{{600, "prod"}, {700, "test"}, {800, ""}}, 600, 700},
		"out before the edit":  {[]step{{200, "dev"}, {300, "test"}}, 200, 300},
		"labelled in time for": {[]step{{50, "dev"}, {500, "prod"}}, 500, trigger.Never},
	} {
		record := &nodev1.Node{Changes: new(nodev1.Changes)}
		for _, step := range c.steps {
			edit := roster.Label(map[string]string{"env": step.env}, nil)
			if step.env == "" {
				edit = roster.Label(nil, []string{"env"})
			}
			if err := edit(record, step.at); err != nil {
				t.Fatal(err)
			}
		}
		item := newItem(s, nil)
		if d := item.Duty(Node{Record: record}); d.Entered != c.entered || d.Since != c.entered || d.Until != c.until || d.Until != 0 && !item.MayConcern(record) {
			t.Errorf("%s: entered at %d, in since %d and until %d", name, d.Entered, d.Since, d.Until)
		}
	}
}
