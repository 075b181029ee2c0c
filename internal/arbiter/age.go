package arbiter

import (
	"math"
	"time"
)

// Phase says which of a bunch's clocks runs.
type Phase int

// The phases, as in muster.priority.v1.Bunch.State.
const (
	Idle Phase = iota
	Queued
	Scheduled
)

// Forever is the time until what will not happen.
const Forever time.Duration = math.MaxInt64

// Rate is an increment after each interval. One of 0 needs no interval.
type Rate struct {
	Increment int64
	Interval  time.Duration
}

// Standard is a policy of ageing.
type Standard struct {
	Limit             int64
	Queued, Scheduled Rate
}

func (s *Standard) rate(phase Phase) Rate {
	if phase == Queued {
		return s.Queued
	}
	return s.Scheduled
}

// Age is what time has done to a bunch. It holds the gain and not the priority, so that a change to
// the group's base applies to bunches that are waiting.
type Age struct {
	Queued, Scheduled time.Duration
	Gain              int64
}

func (a *Age) clock(phase Phase) *time.Duration {
	if phase == Queued {
		return &a.Queued
	}
	return &a.Scheduled
}

// NextRaise is how long a bunch must stay in a phase for ageing to raise it, or Forever.
func (p *Policy) NextRaise(who *Who, age Age, phase Phase) time.Duration {
	g, start := p.start(who)
	next := Forever
	for i := range g.Standard {
		if rate := g.Standard[i].rate(phase); phase != Idle && rate.Increment > 0 && start+age.Gain < g.Standard[i].Limit {
			next = min(next, rate.Interval-*age.clock(phase)%rate.Interval)
		}
	}
	return next
}

// Older is a bunch's age after d more in a phase. It goes an increment at a time, so the result is
// the same however the time is cut up.
func (p *Policy) Older(who *Who, age Age, phase Phase, d time.Duration) Age {
	if phase == Idle {
		return age
	}
	g, start := p.start(who)
	clock := age.clock(phase)
	for next := p.NextRaise(who, age, phase); next <= d; next = p.NextRaise(who, age, phase) {
		*clock, d = *clock+next, d-next
		for i := range g.Standard {
			if rate := g.Standard[i].rate(phase); rate.Increment > 0 && *clock%rate.Interval == 0 {
				age.Gain = raise(start+age.Gain, rate.Increment, g.Standard[i].Limit) - start
			}
		}
	}
	*clock += d
	return age
}
