package dispatch

import (
	"maps"
	"time"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

const day = 24 * time.Hour

// at is a time of day on the first day, which hours past 24 leave.
func at(hour, minute int) trigger.Instant {
	return trigger.At(time.Date(2027, 3, 1, hour, minute, 0, 0, time.UTC))
}

func duty(id ids.Schedule, rule trigger.Rule, start, end trigger.Instant) *Duty {
	return &Duty{
		Schedule: &Schedule{ID: id, Timeout: time.Hour, CatchUp: Keep},
		Rounds:   trigger.NewRounds([]trigger.Span{{Rule: rule, From: start, Until: trigger.Never}}, nil, 0, end),
		Entered:  start, Until: trigger.Never,
	}
}

func every(id ids.Schedule, interval time.Duration, start trigger.Instant, duration time.Duration) *Duty {
	end := trigger.Never
	if duration != 0 {
		end = start.Add(duration)
	}
	d := duty(id, trigger.Every(interval, start), start, end)
	d.CatchUp, d.Interval = Shift, interval
	return d
}

// alone is a node in a pool of its own, where live queries go first and nothing is preempted.
func alone(slots int) *arbiter.Node {
	policy := &arbiter.Policy{Live: 1, Untouchable: 2, MaxPreemptions: 1, Default: new(arbiter.Group)}
	pool := arbiter.NewPool(policy, 0, func() {})
	pool.Rank(arbiter.Grant{Share: 1000}, policy, 0)
	return &arbiter.Node{Pool: pool, Slots: slots, Wake: func() {}}
}

// handed is a run with the time at which the node got it.
type handed struct {
	Run
	at, until trigger.Instant
}

// node plays a node, its session and the store in simulated time.
type node struct {
	schedules []*Duty
	enrolled  trigger.Instant
	slots     int
	takes     time.Duration

	now      trigger.Instant
	queue    *Queue
	stored   map[ids.Schedule]Cursor
	holdings map[ids.Schedule]Holding
	running  []handed
	absence  Absence

	runs      []handed // in the order in which they were handed out
	closed    []Run
	cancelled []Stop
}

// newNode connects at the time of its enrolment, to a server that has long been up.
func newNode(enrolled trigger.Instant, schedules ...*Duty) *node {
	n := &node{
		schedules: schedules, enrolled: enrolled, slots: 4, takes: time.Second, now: enrolled,
		stored: map[ids.Schedule]Cursor{}, holdings: map[ids.Schedule]Holding{},
		absence: Absence{ByServer: true, Serving: enrolled, Awake: enrolled},
	}
	n.connect()
	n.absence.Serving = 0
	return n
}

func (n *node) own(d *Duty) Duty {
	own := *d
	own.Entered = max(d.Entered, n.enrolled)
	own.Since = max(d.Since, own.Entered)
	return own
}

// change edits a schedule, or the node's place in its target, while the node is connected.
func (n *node) change(d *Duty, edit func()) {
	terms := *d.Schedule
	d.Schedule = &terms
	edit()
	n.queue.Set(n.own(d), n.now)
}

func (n *node) connect() {
	var duties []Duty
	for _, d := range n.schedules {
		duties = append(duties, n.own(d))
	}
	var restored map[ids.Schedule]Cursor
	n.queue, restored = Resume(duties, &Return{Node: alone(n.slots), Cursors: maps.Clone(n.stored), Holdings: n.holdings, Absence: n.absence}, n.now)
	maps.Copy(n.stored, restored)
}

// stay keeps the node connected until just before end, waking only when the plan says so.
func (n *node) stay(end trigger.Instant) {
	for n.now < end {
		n.finish()
		plan := n.queue.Plan(n.now)
		for _, start := range plan.Start {
			run := start.Run
			h := handed{run, n.now, n.now.Add(n.takes)}
			n.running, n.runs = append(n.running, h), append(n.runs, h)
			n.holdings[run.Schedule] = Holding{Run: run, State: Held, Proven: true}
		}
		for _, closed := range plan.Close {
			n.closed, n.stored[closed.Schedule] = append(n.closed, closed.Run), closed.Cursor
		}
		for _, save := range plan.Save {
			n.stored[save.Schedule] = save.Cursor
		}
		n.cancelled = append(n.cancelled, plan.Cancel...)
		n.now = min(end, plan.Wake)
		for _, h := range n.running {
			n.now = min(n.now, h.until)
		}
	}
}

func (n *node) finish() {
	var still []handed
	for _, h := range n.running {
		if h.until > n.now {
			still = append(still, h)
			continue
		}
		n.stored[h.Schedule], _ = n.queue.Answer(h.Schedule)
		n.queue.Settle(h.Schedule)
		n.holdings[h.Schedule] = Holding{Run: h.Run, State: Acknowledged, Proven: true}
	}
	n.running = still
}

// offline takes the node's network away until back. The agent keeps running.
func (n *node) offline(back trigger.Instant) {
	n.absence.Left, n.absence.ByServer, n.absence.Unanswered = n.now, false, n.queue.Unanswered()
	n.now = back
	n.connect()
}

// asleep is offline with the device off.
func (n *node) asleep(back trigger.Instant) {
	n.absence.Awake = back
	n.offline(back)
}

// outage kills the server until it is up again, and the node reconnects after a further delay.
func (n *node) outage(up trigger.Instant, delay time.Duration) {
	n.absence.Left, n.absence.ByServer, n.absence.Unanswered, n.absence.Serving = n.now, true, nil, up
	n.now = up.Add(delay)
	n.connect()
}

// sweep closes what the node owes, as the sweep does for one that is offline at the end.
func (n *node) sweep(d *Duty) (Run, bool) {
	cursor, ok := n.stored[d.ID]
	if !ok {
		cursor = NoCursor()
	}
	own := n.own(d)
	return own.Owed(own.Place(cursor), own.End())
}

func (n *node) times() (times []trigger.Instant) {
	for _, h := range n.runs {
		times = append(times, h.at)
	}
	return times
}
