package trigger

import "time"

// Rule is a set of instants.
type Rule interface {
	// after is the first instant later than t, or Never.
	after(t Instant) Instant
	// latest is the last instant at or before t, or None.
	latest(t Instant) Instant
	// between counts the instants later than from, up to and including to.
	between(from, to Instant) int64
}

// Every has start, and then an instant after each interval of elapsed time. The interval is at
// least a millisecond.
func Every(interval time.Duration, start Instant) Rule {
	return steady{start, Instant(interval.Milliseconds())}
}

// Once has one instant.
func Once(at Instant) Rule { return steady{at, Never} }

type steady struct{ start, step Instant }

func (s steady) count(t Instant) Instant {
	if t < s.start {
		return 0
	}
	return (t-s.start)/s.step + 1
}

func (s steady) after(t Instant) Instant { return min(s.start+s.count(t)*s.step, Never) }

func (s steady) latest(t Instant) Instant {
	if t < s.start {
		return None
	}
	return s.start + (s.count(t)-1)*s.step
}

func (s steady) between(from, to Instant) int64 { return int64(s.count(to) - s.count(from)) }
