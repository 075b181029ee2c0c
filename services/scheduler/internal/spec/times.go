package spec

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/apierr"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/internal/trigger"
)

const (
	// longest keeps all sums of times and durations far from overflowing.
	longest  = 100 * 365 * 24 * time.Hour
	maxSplay = 7 * 24 * time.Hour
)

// completeTimes settles the trigger, the start, the end and the splay.
func completeTimes(s *schedulev1.Schedule) (err error) {
	if s.Trigger, err = timing.Complete(s.GetTrigger()); err != nil {
		return err
	}
	start, created := s.GetStartTime().AsTime(), s.GetCreateTime().AsTime()
	if !s.GetStartTime().IsValid() || start.Unix() < 0 || start.Sub(created) > longest {
		return errors.New("the start time must be from 1970 to 100 years from now")
	}
	if s.GetTrigger().GetOnDemand() != nil && !s.GetDefaultStart() {
		return errors.New("a schedule that runs on demand takes no time")
	}
	duration, interval := orDefault(s.GetDuration(), 0), s.GetTrigger().GetEvery().AsDuration()
	if max(duration, interval) > longest {
		return errors.New("the interval and the duration can each be at most 100 years")
	}
	s.StartTime, s.Duration, s.Splay, s.EndTime = stamp(trigger.At(start)), optional(duration), optional(orDefault(s.GetSplay(), 0)), nil
	if s.GetTrigger().GetOnce() != nil {
		if duration != 0 {
			return errors.New("a schedule that runs once takes no duration: nodes have 24 hours to run it")
		}
		duration = timing.OnceWindow
	}
	if duration != 0 {
		s.EndTime = stamp(trigger.At(start).Add(duration))
	}
	return checkOffsets(s)
}

func optional(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}

func checkOffsets(s *schedulev1.Schedule) error {
	t, splay := s.GetTrigger(), s.GetSplay().AsDuration()
	switch {
	case t.GetEvery() != nil && splay > t.GetEvery().AsDuration():
		return fmt.Errorf("the splay of %v can be at most the interval, %v", splay, t.GetEvery().AsDuration())
	case t.GetOnce() != nil && splay > timing.OnceWindow/2:
		return errors.New("the splay of a schedule that runs once can be at most 12 hours")
	case t.GetEvery() == nil && splay > maxSplay:
		return errors.New("the splay can be at most 7 days")
	case s.GetCatchUp() == schedulev1.CatchUp_CATCH_UP_SHIFT && t.GetEvery() == nil:
		return errors.New("catch-up shift is only for the trigger every: choose keep or skip")
	case s.GetCatchUp() == schedulev1.CatchUp_CATCH_UP_SKIP && t.GetOnce() != nil:
		return errors.New("catch-up skip waits for the next round, and a schedule that runs once has none")
	}
	return nil
}

func checkEnd(s *schedulev1.Schedule, now trigger.Instant) error {
	if end := s.GetEndTime(); end != nil && trigger.At(end.AsTime()) <= now {
		return apierr.Invalid("INVALID_TRIGGER", "the schedule would have ended at %s, so it would never run: give a later start or a longer duration",
			end.AsTime().Format(time.RFC3339))
	}
	return nil
}
