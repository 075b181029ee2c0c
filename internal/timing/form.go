package timing

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
)

// Form is a trigger as flags and files give it. At most one kind may be set.
type Form struct {
	Every time.Duration
	// Once is also the kind of `at`, whose time is the schedule's start.
	Once, OnDemand               bool
	Daily, Weekly, Monthly, Cron string
	Zone                         string
}

// Trigger gives the form as the API takes it, or nil if nothing is set. With only a zone, it has no kind.
func (f Form) Trigger() (*schedulev1.Trigger, error) {
	var names []string
	var t *schedulev1.Trigger
	take := func(given bool, name string, kind *schedulev1.Trigger) {
		if given {
			names, t = append(names, name), kind
		}
	}
	take(f.Zone != "", "", new(schedulev1.Trigger))
	names = nil
	take(f.Every != 0, "every", &schedulev1.Trigger{Kind: &schedulev1.Trigger_Every{Every: durationpb.New(f.Every)}})
	take(f.Once, "once or at", &schedulev1.Trigger{Kind: &schedulev1.Trigger_Once{Once: new(schedulev1.Once)}})
	take(f.Daily != "", "daily", &schedulev1.Trigger{Kind: &schedulev1.Trigger_Daily{Daily: f.Daily}})
	take(f.Weekly != "", "weekly", &schedulev1.Trigger{Kind: &schedulev1.Trigger_Weekly{Weekly: f.Weekly}})
	take(f.Monthly != "", "monthly", &schedulev1.Trigger{Kind: &schedulev1.Trigger_Monthly{Monthly: f.Monthly}})
	take(f.Cron != "", "cron", &schedulev1.Trigger{Kind: &schedulev1.Trigger_Cron{Cron: f.Cron}})
	take(f.OnDemand, "on demand", &schedulev1.Trigger{Kind: &schedulev1.Trigger_OnDemand{OnDemand: new(schedulev1.OnDemand)}})
	if len(names) > 1 {
		return nil, fmt.Errorf("give one trigger, not %s", strings.Join(names, " together with "))
	}
	if t != nil {
		t.Zone = f.Zone
	}
	return t, nil
}

// FormOf is the inverse of Form.Trigger.
func FormOf(t *schedulev1.Trigger) Form {
	return Form{
		Every: t.GetEvery().AsDuration(), Once: t.GetOnce() != nil, OnDemand: t.GetOnDemand() != nil,
		Daily: t.GetDaily(), Weekly: t.GetWeekly(), Monthly: t.GetMonthly(), Cron: t.GetCron(), Zone: t.GetZone(),
	}
}

// Describe puts a trigger without its zone into words, such as "every 15m" or "weekly mon 13:00".
func Describe(t *schedulev1.Trigger, duration func(time.Duration) string) string {
	switch kind, text, _ := calendar(t); {
	case kind != "":
		return kind + " " + text
	case t.GetOnce() != nil:
		return "once"
	case t.GetOnDemand() != nil:
		return "on demand"
	default:
		return "every " + duration(t.GetEvery().AsDuration())
	}
}
