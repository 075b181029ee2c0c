package trigger

import (
	"slices"
	"sort"
	"sync/atomic"
)

// Span is the instants of a rule in [From, Until).
type Span struct {
	Rule
	From, Until Instant
}

// Rounds are the nominal times of a schedule's rounds. They are safe for concurrent use.
type Rounds struct {
	spans     []Span
	requested []Instant
	earlier   int64
	end       Instant
	// counted is Count's last answer. A calendar counts a day at a time, so it goes on from there.
	counted atomic.Pointer[mark]
}

type mark struct {
	at    Instant
	count int64
}

// NewRounds has the regular rounds of the spans, which are in order and do not overlap, and the
// requested ones, which are sorted and none of those. All stop before end, which may be Never.
// earlier rounds came before them all.
func NewRounds(spans []Span, requested []Instant, earlier int64, end Instant) *Rounds {
	r := &Rounds{requested: requested[:countUpTo(requested, end-1)], earlier: earlier, end: end}
	for _, span := range spans {
		if span.Until = min(span.Until, end); span.From < span.Until {
			r.spans = append(r.spans, span)
		}
	}
	r.counted.Store(&mark{None, earlier})
	return r
}

func countUpTo(sorted []Instant, t Instant) int {
	n, _ := slices.BinarySearch(sorted, t+1)
	return n
}

// reaching gives the spans that have not ended by t.
func (r *Rounds) reaching(t Instant) []Span {
	return r.spans[sort.Search(len(r.spans), func(i int) bool { return r.spans[i].Until > t }):]
}

// End is the time from which nothing is handed out.
func (r *Rounds) End() Instant { return r.end }

// RegularAfter is the trigger's first round later than t, or Never.
func (r *Rounds) RegularAfter(t Instant) Instant {
	for _, span := range r.reaching(t) {
		if next := span.after(max(t, span.From-1)); next < span.Until {
			return next
		}
	}
	return Never
}

// RegularLatest is the trigger's last round at or before t, or None.
func (r *Rounds) RegularLatest(t Instant) Instant {
	round, _ := r.regularLatest(t)
	return round
}

func (r *Rounds) regularLatest(t Instant) (Instant, Rule) {
	for _, span := range slices.Backward(r.spans) {
		if t < span.From {
			continue
		}
		if round := span.latest(min(t, span.Until-1)); round >= span.From {
			return round, span.Rule
		}
	}
	return None, nil
}

// RequestedAfter is the first requested round later than t, or Never.
func (r *Rounds) RequestedAfter(t Instant) Instant {
	if n := countUpTo(r.requested, t); n < len(r.requested) {
		return r.requested[n]
	}
	return Never
}

// RequestedLatest is the last requested round at or before t, or None.
func (r *Rounds) RequestedLatest(t Instant) Instant {
	if n := countUpTo(r.requested, t); n > 0 {
		return r.requested[n-1]
	}
	return None
}

// After is the first round later than t, or Never.
func (r *Rounds) After(t Instant) Instant { return min(r.RegularAfter(t), r.RequestedAfter(t)) }

// Latest is the last round at or before t, or None.
func (r *Rounds) Latest(t Instant) Instant { return max(r.RegularLatest(t), r.RequestedLatest(t)) }

// Open is the round that a node which is first targeted at t still runs, or None. The rounds of
// Every and Once stay open, and those of a calendar do not.
func (r *Rounds) Open(t Instant) Instant {
	round, rule := r.regularLatest(t)
	if _, ok := rule.(steady); !ok {
		return None
	}
	return max(round, r.RequestedLatest(t))
}

// Between counts the rounds later than from, up to and including to. For a calendar that takes a
// step for each day, so to must be a real time.
func (r *Rounds) Between(from, to Instant) int64 {
	if to <= from {
		return 0
	}
	n := int64(countUpTo(r.requested, to) - countUpTo(r.requested, from))
	for _, span := range r.reaching(from) {
		if span.From <= to {
			n += span.between(max(from, span.From-1), min(to, span.Until-1))
		}
	}
	return n
}

// Count is the number of rounds at or before t.
func (r *Rounds) Count(t Instant) int64 {
	last := r.counted.Load()
	if t <= last.at {
		return last.count - r.Between(t, last.at)
	}
	next := &mark{t, last.count + r.Between(last.at, t)}
	r.counted.Store(next)
	return next.count
}

// Back is the round that came n before this one, or the first if there are fewer.
func (r *Rounds) Back(round Instant, n int64) Instant {
	if n == 0 {
		return round
	}
	first := min(r.After(None), round)
	return first + Instant(sort.Search(int(round-first), func(i int) bool { return r.Between(first+Instant(i), round) <= n }))
}
