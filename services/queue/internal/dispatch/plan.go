package dispatch

import (
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

// Start is a run to hand out.
type Start struct {
	Run
	Priority int64
}

// Stop is a run that ends without the node's answer.
type Stop struct {
	Run
	Cause Cause
}

// Preempt is a run that the node is to give back, for the sake of the schedule By.
type Preempt struct {
	Run
	By string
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
	Start []Start
	// Cancel and Preempt are runs in flight. Only their schedule and round are set.
	Cancel  []Stop
	Preempt []Preempt
	Close   []Close
	Save    []Save
	// Probe is set if the node is to show that it is alive.
	Probe bool
	// Overdue is set if a run's lease has run out, so the node must say again what it holds.
	Overdue bool
	// Wake is when to plan again if nothing else happens, or Never.
	Wake trigger.Instant
}

// Plan decides what to do now, and takes it as done.
func (q *Queue) Plan(now trigger.Instant) Plan {
	plan, contends := Plan{Wake: trigger.Never}, len(q.flights) > 0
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
		default:
			plan.Wake, contends = min(plan.Wake, l.End()), true
		}
		if contends = contends || l.seat != nil; l.unsaved {
			l.unsaved, plan.Save = false, append(plan.Save, Save{l.ID, l.cursor})
		}
	}
	if contends {
		q.node.Pool.Lock()
		defer q.node.Pool.Unlock()
		q.lapse(now)
		q.contend(now)
		q.start(&plan, now)
		q.probe(&plan, now)
		q.stop(&plan, now)
	}
	return plan
}

// contend gives a seat in the pool to each run that is due, and lets the pool decide.
func (q *Queue) contend(now trigger.Instant) {
	for i := range q.lanes {
		l := &q.lanes[i]
		// A deletion or a change of target counts at once, even if its time is ahead of this clock.
		switch ready := !l.busy && l.due <= now && now < l.End() && l.Cause() == Ended && !q.silent(now); {
		case ready && l.seat == nil:
			// It keeps this seat when later rounds come, or a frequent schedule could never age.
			owed, _ := l.Owed(l.cursor, now)
			l.seat = q.node.Add(arbiter.Key{Schedule: l.ID, Round: owed.Round}, &l.Who, l.due)
		case !ready && l.seat != nil:
			q.node.Remove(l.seat)
			l.seat = nil
		case ready && l.seat.State() >= arbiter.Leaving:
			q.node.Yielded(l.seat) // it was preempted before the node had it
		}
	}
	for i := range q.flights {
		// A run that could not be handed out again is left to finish.
		if l := q.lane(q.flights[i].schedule); l == nil || now >= l.End() {
			q.node.Pin(q.flights[i].seat)
		}
	}
	q.node.Arrange(now)
	q.node.Pool.Fill(q.node)
}

func (q *Queue) start(plan *Plan, now trigger.Instant) {
	for i := range q.lanes {
		l := &q.lanes[i]
		if l.seat != nil && (l.seat.State() == arbiter.Running || l.seat.State() == arbiter.Pinned) {
			run := l.advance(now)
			plan.Start = append(plan.Start, Start{run, l.seat.Priority()})
			q.launch(run.Schedule, run.Round, l.seat, now)
		}
	}
}

func (q *Queue) stop(plan *Plan, now trigger.Instant) {
	for i := range q.flights {
		f := &q.flights[i]
		if f.state == answered {
			continue
		}
		if l, run := q.lane(f.schedule), (Run{Schedule: f.schedule, Round: f.round}); l != nil && f.state == executing {
			if cause, stops := l.stops(f.round); stops {
				f.state, plan.Cancel = cancelling, append(plan.Cancel, Stop{run, cause})
			} else if f.seat.State() >= arbiter.Leaving && !f.lapsed {
				f.state, f.mayYield, plan.Preempt = preempted, true, append(plan.Preempt, Preempt{run, f.seat.PreemptedBy()})
			} else if now < l.End() {
				plan.Wake = min(plan.Wake, l.End())
			}
		}
		plan.Overdue = plan.Overdue || f.lease <= now
		plan.Wake = min(plan.Wake, f.lease)
	}
}
