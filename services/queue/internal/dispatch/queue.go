package dispatch

import (
	"iter"
	"slices"
	"time"

	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

// leaseMargin is how long past its timeout a run may stay out with no word from the node.
const leaseMargin = 2 * time.Minute

// Queue is the state of one connected node. It is not safe for concurrent use.
//
// Its cursors move when a run is handed out, but are stored only with the run's result. So after a
// crash between the two, the node's hello or a second dispatch sets things right.
type Queue struct {
	slots   int
	lanes   []lane // by schedule id
	flights []flight
}

type flightState int

const (
	executing flightState = iota
	cancelling
	answered // and being stored
)

// flight is a run that the node holds. It takes a slot until it is settled.
type flight struct {
	schedule ids.Schedule
	round    trigger.Instant
	lease    trigger.Instant
	state    flightState
}

// Stop is a run that ends without the node's answer.
type Stop struct {
	Run
	Cause Cause
}

// Save is a cursor to store.
type Save struct {
	Schedule ids.Schedule
	Cursor   Cursor
}

// Close is a run that was due when its duty ended, with the cursor to store once it has its record.
type Close struct {
	Stop
	Cursor Cursor
}

// Plan is what to do now.
type Plan struct {
	// Start are the runs to hand out.
	Start []Run
	// Cancel are the runs in flight to stop. Only their schedule and round are set.
	Cancel []Stop
	Close  []Close
	Save   []Save
	// Overdue is set if a run's lease has run out, so the node must say again what it holds.
	Overdue bool
	// Wake is when to plan again if nothing else happens, or Never.
	Wake trigger.Instant
}

// Plan decides what to do now, and takes it as done.
func (q *Queue) Plan(now trigger.Instant) Plan {
	plan := Plan{Wake: trigger.Never}
	for len(q.flights) < q.slots {
		l := q.foremost(now)
		if l == nil {
			break
		}
		run := l.advance(now)
		q.launch(run.Schedule, run.Round, now)
		plan.Start = append(plan.Start, run)
	}
	for i := range q.lanes {
		l := &q.lanes[i]
		switch {
		case l.busy:
			continue // settling its run leads to the next plan
		case l.due > now:
			plan.Wake = min(plan.Wake, l.due)
		case now >= l.End():
			run := l.advance(now)
			plan.Close = append(plan.Close, Close{Stop{run, l.Cause()}, l.cursor})
		default: // it waits for a slot
			plan.Wake = min(plan.Wake, l.End())
		}
		if l.unsaved {
			l.unsaved, plan.Save = false, append(plan.Save, Save{l.ID, l.cursor})
		}
	}
	for i := range q.flights {
		f := &q.flights[i]
		if f.state == answered {
			continue
		}
		if l := q.lane(f.schedule); l != nil && f.state == executing {
			if cause, stops := l.stops(f.round); stops {
				f.state = cancelling
				plan.Cancel = append(plan.Cancel, Stop{Run{Schedule: f.schedule, Round: f.round}, cause})
			}
		}
		plan.Overdue = plan.Overdue || f.lease <= now
		plan.Wake = min(plan.Wake, f.lease)
	}
	return plan
}

// foremost takes live queries first, then the longest waiting, then by schedule id. A lane that
// runs goes to the back, so none starves.
func (q *Queue) foremost(now trigger.Instant) (first *lane) {
	for i := range q.lanes {
		l := &q.lanes[i]
		if l.due > now || l.busy || now >= l.End() {
			continue
		}
		if first == nil || l.Live && !first.Live || l.Live == first.Live && l.due < first.due {
			first = l
		}
	}
	return first
}

func (q *Queue) launch(schedule ids.Schedule, round, now trigger.Instant) {
	lease := now.Add(leaseMargin)
	if l := q.lane(schedule); l != nil {
		l.busy = true
		lease = lease.Add(l.Timeout)
	}
	q.flights = append(q.flights, flight{schedule: schedule, round: round, lease: lease})
}

// Heard reports whether the run is in flight and unanswered. If so it renews every lease, since
// the node's other results may be waiting behind this one on a slow link.
func (q *Queue) Heard(schedule ids.Schedule, round, now trigger.Instant) bool {
	if !slices.ContainsFunc(q.flights, func(f flight) bool {
		return f.schedule == schedule && f.round == round && f.state != answered
	}) {
		return false
	}
	for i := range q.flights {
		q.flights[i].lease = max(q.flights[i].lease, now.Add(leaseMargin))
	}
	return true
}

// Answer notes that a schedule's run in flight has its result, and gives the cursor to store with
// it. There is none once the schedule is gone.
func (q *Queue) Answer(schedule ids.Schedule) (Cursor, bool) {
	for i := range q.flights {
		if q.flights[i].schedule == schedule {
			q.flights[i].state = answered
		}
	}
	if l := q.lane(schedule); l != nil {
		l.unsaved = false
		return l.cursor, true
	}
	return Cursor{}, false
}

// Settle frees the slot of a schedule's run in flight.
func (q *Queue) Settle(schedule ids.Schedule) {
	q.flights = slices.DeleteFunc(q.flights, func(f flight) bool { return f.schedule == schedule })
	if l := q.lane(schedule); l != nil {
		l.busy = false
	}
}

// Unanswered lists the schedules whose runs are out.
func (q *Queue) Unanswered() (schedules []ids.Schedule) {
	for _, f := range q.flights {
		if f.state != answered {
			schedules = append(schedules, f.schedule)
		}
	}
	return schedules
}

// Flights gives the round of each run that holds a slot.
func (q *Queue) Flights() iter.Seq2[ids.Schedule, trigger.Instant] {
	return func(yield func(ids.Schedule, trigger.Instant) bool) {
		for _, f := range q.flights {
			if !yield(f.schedule, f.round) {
				return
			}
		}
	}
}
