package priorities

import (
	"fmt"
	"time"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
)

// Warnings say what a group's policies will do that its author may not expect. The settings are complete.
func Warnings(g *priorityv1.Group, settings *priorityv1.Settings) (warnings []string) {
	lowest := g.GetBasePriority()
	for _, user := range g.GetUsers() {
		lowest = min(lowest, g.GetBasePriority()+user.GetExtraPriority())
	}
	for i, policy := range g.GetPolicies() {
		s := policy.GetStandard()
		warn := func(format string, args ...any) {
			warnings = append(warnings, fmt.Sprintf("group %s: policies[%d] ", g.GetName(), i)+fmt.Sprintf(format, args...))
		}
		queued, scheduled := perSecond(s.GetQueuedIncrement(), s.GetQueuedIncrementInterval().AsDuration()),
			perSecond(s.GetScheduledIncrement(), s.GetScheduledIncrementInterval().AsDuration())
		switch {
		case queued+scheduled > 0 && s.GetPriorityLimit() <= lowest:
			warn("raises nothing, since the group's bunches start at or above its limit of %d", s.GetPriorityLimit())
		case queued > scheduled && settings.GetMaxPreemptions() > 0:
			warn("raises a queued bunch faster than a scheduled one, so two that compete will overtake and preempt each other, "+
				"and a preempted run starts afresh; both still finish, since a run is preempted at most %d times", settings.GetMaxPreemptions())
		}
		if queued+scheduled > 0 && s.GetPriorityLimit() >= settings.GetUntouchablePriority() && lowest < settings.GetUntouchablePriority() {
			warn("can raise a bunch to the untouchable priority of %d, where not even an urgent query preempts it", settings.GetUntouchablePriority())
		}
	}
	return warnings
}

func perSecond(increment int64, interval time.Duration) float64 {
	if increment == 0 {
		return 0
	}
	return float64(increment) / interval.Seconds()
}
