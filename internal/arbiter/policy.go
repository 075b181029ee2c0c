// Package arbiter decides whose runs go first. It knows no clock, store or transport.
//
// The same rule, allot, works at three levels: a Node shares its slots, a queue replica's Pool its
// part of the budget, and the Arbiter the budget among the replicas.
package arbiter

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/trigger"
)

// Who is all about a bunch that its priority depends on, and its name.
type Who struct {
	Name, User   string
	Live, Urgent bool
}

// Policy is the settings and the groups. It does not change.
type Policy struct {
	Budget, Untouchable, Live int64
	MaxPreemptions            int
	Default                   *Group
	Members                   map[string]Member
}

// Member is a user's place in a group.
type Member struct {
	*Group
	Extra int64
}

// Group is a base priority and policies.
type Group struct {
	Name string
	Base int64
	// Standard is sorted by limit.
	Standard []Standard
	// Daily has each policy's changes, sorted by their time of day.
	Daily [][]Change
}

// Change is a part of a daily schedule.
type Change struct {
	At *trigger.Rounds
	// Text is the time of day, for people.
	Text      string
	By, Limit int64
}

// Member finds a user, who is in the default group if in no other.
func (p *Policy) Member(user string) Member {
	if m, ok := p.Members[user]; ok {
		return m
	}
	return Member{Group: p.Default}
}

// start is the priority before ageing and daily changes.
func (p *Policy) start(who *Who) (*Group, int64) {
	m := p.Member(who.User)
	if who.Live {
		return m.Group, m.Base + m.Extra + p.Live
	}
	return m.Group, m.Base + m.Extra
}

// raise lowers nothing, and raises nothing above the limit.
func raise(priority, by, limit int64) int64 { return max(priority, min(priority+by, limit)) }

// Moment is a policy at one time of day. It is not safe for concurrent use.
type Moment struct {
	*Policy
	now     trigger.Instant
	inForce map[*Group][]*Change
}

// At fixes the time.
func (p *Policy) At(now trigger.Instant) *Moment {
	return &Moment{Policy: p, now: now, inForce: map[*Group][]*Change{}}
}

// changes are those in force in a group, in the order in which they apply.
func (m *Moment) changes(g *Group) []*Change {
	changes, known := m.inForce[g]
	if known || len(g.Daily) == 0 {
		return changes
	}
	for _, daily := range g.Daily {
		last := &daily[0]
		for i := range daily {
			if daily[i].At.Latest(m.now) >= last.At.Latest(m.now) {
				last = &daily[i]
			}
		}
		changes = append(changes, last)
	}
	slices.SortStableFunc(changes, func(a, b *Change) int {
		return cmp.Or(cmp.Compare(min(a.By, 0), min(b.By, 0)), cmp.Compare(a.Limit, b.Limit))
	})
	m.inForce[g] = changes
	return changes
}

func (c *Change) apply(priority int64) int64 {
	if c.By < 0 {
		return priority + c.By
	}
	return raise(priority, c.By, c.Limit)
}

// Priority is that of a bunch to which ageing has added gain.
func (m *Moment) Priority(who *Who, gain int64) int64 {
	g, priority := m.start(who)
	priority += gain
	for _, change := range m.changes(g) {
		priority = change.apply(priority)
	}
	if who.Urgent {
		return max(priority, m.Untouchable)
	}
	return priority
}

// Term is a step on the way to a priority.
type Term struct {
	Reason        string
	Change, Total int64
}

// Explain gives the steps of Priority.
func (m *Moment) Explain(who *Who, age Age) (terms []Term) {
	member, total := m.Member(who.User), int64(0)
	step := func(applies bool, to int64, format string, args ...any) {
		if applies {
			terms, total = append(terms, Term{fmt.Sprintf(format, args...), to - total, to}), to
		}
	}
	step(true, member.Base, "the base priority of the group %s", member.Name)
	step(member.Extra != 0, total+member.Extra, "the extra priority of %s", who.User)
	step(who.Live, total+m.Live, "a live query")
	step(len(member.Standard) > 0 || age.Gain != 0, total+age.Gain, "ageing, after %v queued and %v scheduled",
		age.Queued.Truncate(time.Second), age.Scheduled.Truncate(time.Second))
	for _, change := range m.changes(member.Group) {
		limited := ""
		if change.apply(total) != total+change.By {
			limited = fmt.Sprint(", up to its limit of ", change.Limit)
		}
		step(true, change.apply(total), "the daily change of %+d at %s%s", change.By, change.Text, limited)
	}
	step(who.Urgent, m.Priority(who, age.Gain), "urgent, so at least the untouchable priority")
	return terms
}
