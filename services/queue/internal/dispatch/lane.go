package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

// lane is one schedule's part of a node's queue.
type lane struct {
	Duty
	cursor  Cursor
	due     trigger.Instant // when it has a run to execute, or else one to close
	cameDue trigger.Instant // the due time that the last shift replaced
	// before is the cursor's round until the run in flight was handed out, in case that comes back.
	before trigger.Instant
	// seat is the place in the pool of a run that is due. The flight has it while the lane is busy.
	seat    *arbiter.Run
	busy    bool // a run is in flight
	unsaved bool // the cursor has changed in a way that no result will store
}

// place takes a cursor that may be from before a change of the duty.
func (l *lane) place(c Cursor) {
	l.cursor = l.Place(c)
	l.unsaved = l.unsaved || l.cursor.Out && !c.Out
	l.arm()
}

func (l *lane) arm() {
	if l.due = l.firstDue(l.cursor); l.due == trigger.Never && l.End() != trigger.Never {
		if _, owes := l.Owed(l.cursor, l.End()); owes { // it was skipped or paused
			l.due = l.End()
		}
	}
}

// advance moves a lane that is due past the run that it owes.
func (l *lane) advance(now trigger.Instant) Run {
	run, _ := l.Owed(l.cursor, now)
	if l.cameDue >= run.Round.Add(l.Splay) {
		run.Due = l.cameDue
	}
	l.before = l.cursor.Round
	l.cursor.Round, l.cursor.Skipped, l.cameDue, l.unsaved = run.Round, 0, trigger.None, false
	l.arm()
	return run
}

// stops reports whether a run in flight is to be cancelled, and why.
func (l *lane) stops(round trigger.Instant) (Cause, bool) {
	if cause := l.Cause(); cause != Ended {
		return cause, true
	}
	return Paused, l.IsPaused() && round <= l.Paused
}

func (q *Queue) find(id ids.Schedule) (int, bool) {
	return slices.BinarySearchFunc(q.lanes, id, func(l lane, id ids.Schedule) int { return cmp.Compare(l.ID, id) })
}

func (q *Queue) lane(id ids.Schedule) *lane {
	if i, found := q.find(id); found {
		return &q.lanes[i]
	}
	return nil
}

// Set adds a schedule to the queue, or takes a change of it or of the node.
func (q *Queue) Set(d Duty, now trigger.Instant) {
	i, found := q.find(d.ID)
	if !found {
		if !d.vacant() {
			q.lanes = slices.Insert(q.lanes, i, lane{Duty: d, cameDue: trigger.None})
			q.lanes[i].place(NoCursor())
		}
		return
	}
	l := &q.lanes[i]
	if !d.Targeted() {
		// The queue saw this spell, which the node's record may no longer tell of.
		d.Entered, d.Since, d.Until = l.Entered, l.Since, min(l.Until, cmp.Or(d.Until, now))
	}
	if d.Retimed != l.Retimed {
		l.cursor.Phase = 0
	}
	l.Duty = d
	l.place(l.cursor)
}

// Travel is the Set that moves a schedule's rounds to a zone so much further west. Those that are
// past there count as run if the node has run them where it came from, and what it owed it still owes.
func (q *Queue) Travel(d Duty, west time.Duration, now trigger.Instant) {
	var owed Run
	var owes bool
	if l := q.lane(d.ID); l != nil {
		owed, owes = l.Owed(l.cursor, now)
	}
	q.Set(d, now)
	l := q.lane(d.ID)
	if l == nil || !l.Targeted() {
		return
	}
	carried := min(l.cursor.Round.Add(west), now.Add(-l.Splay), l.Rounds.RequestedAfter(l.cursor.Round)-1)
	if there, ok := l.Owed(l.cursor, now); owes && ok {
		carried = min(carried, l.Rounds.Back(there.Round, owed.Missed)-1)
	}
	l.cursor.Round, l.unsaved = max(l.cursor.Round, carried), true
	if owed, owes := l.Owed(l.cursor, now); owes && l.CatchUp == Skip && now.Sub(owed.Due) > Grace {
		l.cursor.Skipped = owed.Round
	}
	l.arm()
}

// Drop removes a schedule that is over, and reports whether the queue had it.
func (q *Queue) Drop(id ids.Schedule) bool {
	i, found := q.find(id)
	if found {
		if seat := q.lanes[i].seat; seat != nil {
			q.seats(func() { q.node.Remove(seat) })
		}
		q.lanes = slices.Delete(q.lanes, i, i+1)
	}
	return found
}
