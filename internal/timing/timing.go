// Package timing turns a trigger, as people write it and as the API has it, into its rule.
package timing

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/internal/zones"
)

// The defaults.
const (
	DefaultInterval = 24 * time.Hour
	// OnceWindow is how long the round of `once` stays open.
	OnceWindow = 24 * time.Hour
)

// Trigger is a compiled trigger.
type Trigger struct {
	rule    trigger.Rule
	pattern *trigger.Pattern // set only where the zone is each node's own
}

// IsCalendar reports whether a trigger is of a kind that needs a zone.
func IsCalendar(t *schedulev1.Trigger) bool {
	kind, _, _ := calendar(t)
	return kind != ""
}

func calendar(t *schedulev1.Trigger) (kind, text string, parse func(string) (*trigger.Pattern, error)) {
	switch k := t.GetKind().(type) {
	case *schedulev1.Trigger_Daily:
		return "daily", k.Daily, trigger.ParseDaily
	case *schedulev1.Trigger_Weekly:
		return "weekly", k.Weekly, trigger.ParseWeekly
	case *schedulev1.Trigger_Monthly:
		return "monthly", k.Monthly, trigger.ParseMonthly
	case *schedulev1.Trigger_Cron:
		return "cron", k.Cron, trigger.ParseCron
	}
	return "", "", nil
}

// Complete is a trigger as it is stored: with its default, with the name that `system` stands for
// here, and without a zone that it has no use for.
func Complete(asked *schedulev1.Trigger) (t *schedulev1.Trigger, err error) {
	t = &schedulev1.Trigger{Kind: asked.GetKind()}
	switch {
	case t.GetKind() == nil:
		t.Kind = &schedulev1.Trigger_Every{Every: durationpb.New(DefaultInterval)}
	case t.GetEvery() != nil:
		t.Kind = &schedulev1.Trigger_Every{Every: durationpb.New(t.GetEvery().AsDuration().Truncate(time.Millisecond))}
	case IsCalendar(t):
		if t.Zone = asked.GetZone(); t.GetZone() == zones.System {
			if t.SystemZone, err = zones.Local(); err != nil {
				return nil, fmt.Errorf("the zone system: %w", err)
			}
		}
	}
	_, err = Compile(t, 0)
	return t, err
}

// Compile reads the trigger of a schedule that starts at start.
func Compile(t *schedulev1.Trigger, start trigger.Instant) (Trigger, error) {
	switch kind := t.GetKind().(type) {
	case *schedulev1.Trigger_Every:
		return Trigger{rule: trigger.Every(kind.Every.AsDuration(), start)}, nil
	case *schedulev1.Trigger_Once:
		return Trigger{rule: trigger.Once(start)}, nil
	case *schedulev1.Trigger_OnDemand:
		return Trigger{rule: trigger.Once(trigger.Never)}, nil
	case nil:
		return Trigger{}, errors.New("this version does not know the trigger: upgrade Muster")
	}
	kind, text, parse := calendar(t)
	pattern, err := parse(text)
	if err != nil {
		return Trigger{}, fmt.Errorf("%s %.100q: %w", kind, text, err)
	}
	name := t.GetZone()
	switch name {
	case "":
		return Trigger{}, fmt.Errorf("a %s trigger needs a zone: an IANA name such as Europe/Berlin, system or node", kind)
	case zones.Node:
		return Trigger{pattern: pattern}, nil
	case zones.System:
		name = t.GetSystemZone()
	}
	zone, err := zones.Load(name)
	if err != nil {
		return Trigger{}, err
	}
	return Trigger{rule: pattern.In(zone)}, nil
}

// PerNode reports whether the rule depends on a node's zone.
func (t Trigger) PerNode() bool { return t.pattern != nil }

// Rule is the trigger's instants for a node in this zone.
func (t Trigger) Rule(nodeZone *time.Location) trigger.Rule {
	if t.PerNode() {
		return t.pattern.In(nodeZone)
	}
	return t.rule
}

// CatchUp is a schedule's catch-up, or else its default.
func CatchUp(s *schedulev1.Schedule) schedulev1.CatchUp {
	switch {
	case s.GetCatchUp() != schedulev1.CatchUp_CATCH_UP_UNSPECIFIED:
		return s.GetCatchUp()
	case s.GetTrigger().GetEvery() != nil && s.GetSplay().AsDuration() == 0:
		return schedulev1.CatchUp_CATCH_UP_SHIFT
	default:
		return schedulev1.CatchUp_CATCH_UP_KEEP
	}
}
