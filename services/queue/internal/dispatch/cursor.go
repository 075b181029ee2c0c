// Package dispatch decides what a node runs and when. It knows no clock, store or transport.
//
// A node's queue is derived from the schedules and one cursor for each, so creating a schedule
// writes nothing for any node, and a node that is offline costs nothing.
package dispatch

import (
	"time"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

// CatchUp is what a node does about a run that came due while it was away.
type CatchUp int

// The modes of muster.schedule.v1.CatchUp.
const (
	Shift CatchUp = iota
	Keep
	Skip
)

// Schedule is what dispatch needs to know of one, whichever the node.
type Schedule struct {
	ID      ids.Schedule
	Timeout time.Duration
	CatchUp CatchUp
	// Interval is that of an `every` trigger, which alone can shift.
	Interval time.Duration
	// Retimed is when the trigger last changed. A phase from before that no longer holds.
	Retimed trigger.Instant
	// Paused and Resumed bound the latest pause. Resumed is Never while that lasts.
	Paused, Resumed trigger.Instant
	// Deleted stops runs in flight, which a schedule's ordinary end lets finish.
	Deleted bool
	Who     arbiter.Who
}

// Duty is a schedule as it applies to one node, in the node's latest spell in the target.
type Duty struct {
	*Schedule
	Rounds *trigger.Rounds
	// Splay is the node's part of it.
	Splay time.Duration
	// The node was out of the target just before Entered, and has been in it at least from Since.
	// They differ where its addresses or rows have changed, which may or may not have mattered.
	Entered, Since trigger.Instant
	// Until is when it left: Never while it is in, and 0 if it is not known to have been in.
	Until trigger.Instant
}

// Cursor is where a node stands in a schedule.
type Cursor struct {
	// Round and all before it are dealt with.
	Round trigger.Instant
	// Phase is how long after its usual time each round is due. It is less than the interval.
	Phase time.Duration
	// Skipped and the rounds before it are not to be run, but are still to be counted as missed.
	Skipped trigger.Instant
	// Out is set once the node has been seen outside the target.
	Out bool
}

// NoCursor is that of a node that has none stored.
func NoCursor() Cursor { return Cursor{Round: trigger.None, Out: true} }

// Run is one round, as it stands for one node.
type Run struct {
	Schedule ids.Schedule
	Round    trigger.Instant
	Due      trigger.Instant
	Phase    time.Duration
	// Missed counts the rounds between the cursor and this one, which will never run.
	Missed int64
}

// Cause is why a run ends without the node's answer.
type Cause int

// The causes.
const (
	Ended Cause = iota
	Deleted
	Paused
	LeftTarget
)

// Targeted reports whether the node is in the target now.
func (d *Duty) Targeted() bool { return d.Until == trigger.Never }

// vacant reports whether the node is not known to have been in the target at all.
func (d *Duty) vacant() bool { return d.Entered >= d.Until }

// IsPaused reports whether only requested rounds are handed out.
func (s *Schedule) IsPaused() bool { return s.Resumed == trigger.Never }

// End is the time from which the node is handed nothing.
func (d *Duty) End() trigger.Instant { return min(d.Rounds.End(), d.Until) }

// Cause is why the duty ends at End.
func (d *Duty) Cause() Cause {
	switch {
	case d.Until < d.Rounds.End():
		return LeftTarget
	case d.Deleted:
		return Deleted
	default:
		return Ended
	}
}

// Place brings a stored cursor up to date with all that has changed without the node's running
// anything. A node that is newly targeted owes the round that was open then, and nothing before it.
func (d *Duty) Place(c Cursor) Cursor {
	from := d.Entered
	if c.Out {
		from = d.Since
	}
	origin := from - 1
	if from >= d.End() {
		origin = d.End()
	} else if open := d.open(from); open != trigger.None {
		origin = open - 1
	}
	if c.Round < d.Retimed || d.CatchUp != Shift {
		c.Phase = 0
	}
	c.Round, c.Out = max(c.Round, origin), !d.Targeted()
	// The pause has no rounds of its own, but an offset can put an earlier one's due time in it. That
	// is not run, unless the node had a run waiting already.
	if offset := d.offset(c); offset > 0 && !d.IsPaused() {
		if due := d.Rounds.RegularAfter(max(c.Round, c.Skipped)).Add(offset); d.Paused <= due && due < d.Resumed {
			c.Skipped = d.Rounds.RegularLatest(d.Resumed.Add(-offset) - 1)
		}
	}
	return c
}

// open is Rounds.Open, but a round of an earlier trigger counts only for an `every` that has begun.
func (d *Duty) open(t trigger.Instant) trigger.Instant {
	round := d.Rounds.Open(t)
	if round < d.Retimed && d.Retimed <= t && d.Rounds.RegularAfter(t).Sub(t) > d.Interval {
		return trigger.None
	}
	return round
}

func (d *Duty) offset(c Cursor) time.Duration { return c.Phase + d.Splay }

// Owed is the run that the node owes: the latest that has come due, however many did. A requested
// round is due at once, whatever the node's offset.
func (d *Duty) Owed(c Cursor, now trigger.Instant) (Run, bool) {
	now = min(now, d.End()-1)
	round := d.Rounds.RegularLatest(now.Add(-d.offset(c)))
	due := round.Add(d.offset(c))
	if requested := d.Rounds.RequestedLatest(now); requested > round {
		round, due = requested, requested
	}
	if round <= c.Round {
		return Run{}, false
	}
	return Run{Schedule: d.ID, Round: round, Due: max(due, d.Since), Phase: c.Phase, Missed: d.Rounds.Between(c.Round, round-1)}, true
}

// firstDue is the time from which the node has a run to execute, or Never.
func (d *Duty) firstDue(c Cursor) (due trigger.Instant) {
	if after := max(c.Round, c.Skipped); d.IsPaused() {
		due = d.Rounds.RequestedAfter(max(after, d.Paused))
	} else {
		due = min(d.Rounds.RegularAfter(after).Add(d.offset(c)), d.Rounds.RequestedAfter(after))
	}
	if due >= d.End() {
		return trigger.Never
	}
	return due
}

// Next is the run that the node is to execute next, due yet or not.
func (d *Duty) Next(c Cursor, now trigger.Instant) (Run, bool) {
	due := d.firstDue(c)
	if due == trigger.Never {
		return Run{}, false
	}
	return d.Owed(c, max(due, now))
}
