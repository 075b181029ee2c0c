package arbiter

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/trigger"
)

const (
	// Lease is how long a silent replica keeps its share.
	Lease = 6 * time.Second
	// Rejoin is how long a replica has to come back after its exchange has ended, also with an
	// earlier arbiter. After that it counts as gone, and its share as free.
	Rejoin = 3 * time.Second
	// A bunch that has no runs keeps its waiting for nodes that are reconnecting, and anything that
	// explains a priority for longer.
	shortMemory = 30 * time.Second
	longMemory  = 10 * time.Minute
)

// Replica identifies a queue replica.
type Replica uint64

// Report is what a replica tells the arbiter.
type Report struct {
	// Serial and Share are those of the last grant that it has applied.
	Serial  uint64
	Share   int64
	Demands []Demand
}

// Grant is what the arbiter tells a replica.
type Grant struct {
	// Serial grows with each change of Share.
	Serial uint64
	// Share is the number of executing runs at which the replica starts no more.
	Share int64
	// Reclaim, if set, has it preempt runs until it is within its share.
	Reclaim *Reclaim
	// Floor, if set, is the priority of runs that wait on another replica. It starts none that is lower.
	Floor *int64
	// Ages has those of its bunches that have been queued or have aged.
	Ages map[Key]Age
}

// Reclaim says which runs may be preempted, and for what.
type Reclaim struct {
	Below int64
	For   string
}

// Standing is a bunch over all replicas.
type Standing struct {
	Bunch
	Phase Phase
	// IdleSince is set while it has no runs.
	IdleSince trigger.Instant

	parts []part
}

// part is a bunch's runs on one replica.
type part struct {
	*member
	counts *Counts
}

// Arbiter ages all bunches and shares the budget. It is not safe for concurrent use.
type Arbiter struct {
	members map[Replica]*member
	bunches map[Key]*Standing
	// unheard are replicas that may hold a share from an earlier arbiter, and are awaited from the
	// first join on. No share changes until this is nil.
	unheard        map[Replica]bool
	first, decided trigger.Instant
}

// New starts with the bunches that an earlier arbiter knew. They age again once they are reported.
func New(known []*Standing, now trigger.Instant) *Arbiter {
	a := &Arbiter{members: map[Replica]*member{}, bunches: map[Key]*Standing{}, unheard: map[Replica]bool{}, first: trigger.Never, decided: now}
	for _, b := range known {
		b.Phase, a.bunches[b.Key] = Idle, b
	}
	return a
}

// Join begins a replica's exchange, which its first report follows. peers are the others that it
// knows to be alive.
func (a *Arbiter) Join(id Replica, peers []Replica, now trigger.Instant) {
	delete(a.members, id)
	a.first = min(a.first, now)
	for _, peer := range peers {
		if a.unheard != nil && a.members[peer] == nil {
			a.unheard[peer] = true
		}
	}
}

// Leave ends a replica's exchange.
func (a *Arbiter) Leave(id Replica, now trigger.Instant) {
	if m := a.members[id]; m != nil {
		m.heard = min(m.heard, now.Add(Rejoin-Lease))
	}
}

// Report takes a replica's report, which counts from the next decision.
func (a *Arbiter) Report(id Replica, report Report, now trigger.Instant) {
	m := a.members[id]
	if m == nil {
		m = &member{id: id, grant: Grant{Serial: report.Serial, Share: report.Share}}
		a.members[id] = m
		delete(a.unheard, id)
	}
	if m.report, m.heard = report, now; report.Serial == m.grant.Serial {
		m.peak = m.grant.Share
	}
	for i := range report.Demands {
		d := &report.Demands[i]
		b := a.bunches[d.Key]
		if b == nil {
			b = &Standing{Bunch: Bunch{Demand: Demand{Key: d.Key, Who: d.Who}}}
			a.bunches[d.Key] = b
		}
		if d.Preemptions > 0 {
			b.Preemptions, b.PreemptedBy = b.Preemptions+d.Preemptions, d.PreemptedBy
		}
	}
}

// Decision is the outcome of one look at all demand. Its bunches last until the next.
type Decision struct {
	Grants map[Replica]Grant
	// Bunches are in order, with the foremost first and the idle ones last.
	Bunches []*Standing
}

// Decide ages the bunches for the time since the last decision, ranks them and shares the budget.
func (a *Arbiter) Decide(policy *Policy, now trigger.Instant) Decision {
	maps.DeleteFunc(a.members, func(_ Replica, m *member) bool { return now.Sub(m.heard) > Lease })
	for _, b := range a.bunches {
		b.Age = policy.Older(&b.Who, b.Age, b.Phase, max(0, now.Sub(a.decided)))
		b.Counts, b.parts = Counts{}, b.parts[:0]
	}
	a.decided = now
	members := make([]*member, 0, len(a.members))
	for _, id := range slices.Sorted(maps.Keys(a.members)) {
		m := a.members[id]
		members, m.grant.Ages = append(members, m), map[Key]Age{}
		for i := range m.report.Demands {
			if d := &m.report.Demands[i]; d.Counts.any() {
				b := a.bunches[d.Key]
				b.Counts.add(&d.Counts)
				if b.parts = append(b.parts, part{m, &d.Counts}); b.Queued > 0 || b.Gain > 0 {
					m.grant.Ages[b.Key] = b.Age
				}
			}
		}
	}
	maps.DeleteFunc(a.bunches, func(_ Key, b *Standing) bool { return b.rest(now) })
	decision := Decision{Grants: make(map[Replica]Grant, len(members)), Bunches: slices.Collect(maps.Values(a.bunches))}
	Rank(decision.Bunches, policy.At(now))
	if len(members) > 0 && (len(a.unheard) == 0 || now >= a.first.Add(Rejoin)) {
		a.unheard = nil
		share(members, decision.Bunches, policy)
	}
	for _, m := range members {
		decision.Grants[m.id] = m.grant
	}
	return decision
}

// rest notes since when a bunch has had no runs, and reports whether it can be forgotten.
func (b *Standing) rest(now trigger.Instant) bool {
	if b.Counts.any() {
		b.IdleSince = 0
		return false
	}
	b.IdleSince = cmp.Or(b.IdleSince, now)
	if b.Gain > 0 || b.Preemptions > 0 {
		return now.Sub(b.IdleSince) > longMemory
	}
	return b.Queued < time.Second || now.Sub(b.IdleSince) > shortMemory
}

// Rank sets each bunch's priority and phase from its age and runs, and sorts them as in a Decision.
func Rank(bunches []*Standing, moment *Moment) {
	var executing int64
	for _, b := range bunches {
		executing += b.Counts.Executing()
	}
	for _, b := range bunches {
		b.Priority = moment.Priority(&b.Who, b.Gain)
		switch own := b.Counts.Executing(); {
		// One that has all of the capacity waits only for itself.
		case b.Counts[Blocked] > 0 || b.Counts[Waiting] > 0 && (own == 0 || own < executing):
			b.Phase = Queued
		case own > 0:
			b.Phase = Scheduled
		default:
			b.Phase = Idle
		}
	}
	slices.SortFunc(bunches, func(a, b *Standing) int {
		if (a.Phase == Idle) != (b.Phase == Idle) {
			return cmp.Compare(b.Phase, a.Phase)
		}
		return a.compare(&b.Bunch)
	})
}
