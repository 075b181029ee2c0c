package resource

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/resource/strict"
)

const groupKind = "Group"

// Group is the document of a group of users, and an entry of a file for `muster priority simulate`.
type Group struct {
	Name         string   `json:"name"`
	BasePriority int64    `json:"basePriority,omitzero"`
	Users        []Member `json:"users,omitempty"`
	Policies     []Policy `json:"policies,omitempty"`
}

// Member is a user in a group.
type Member struct {
	Name          string `json:"name"`
	ExtraPriority int64  `json:"extraPriority,omitzero"`
}

// Policy has one of its fields.
type Policy struct {
	Standard      *Standard      `json:"standard,omitzero"`
	DailySchedule *DailySchedule `json:"dailySchedule,omitzero"`
}

// Standard is a policy of ageing. Its intervals are pointers, so that 0s is refused and not ignored.
type Standard struct {
	PriorityLimit              *int64    `json:"priorityLimit,omitzero"`
	QueuedIncrement            int64     `json:"queuedIncrement,omitzero"`
	QueuedIncrementInterval    *Duration `json:"queuedIncrementInterval,omitzero"`
	ScheduledIncrement         int64     `json:"scheduledIncrement,omitzero"`
	ScheduledIncrementInterval *Duration `json:"scheduledIncrementInterval,omitzero"`
}

// DailySchedule is a policy of changes by the time of day.
type DailySchedule struct {
	Zone    string        `json:"zone"`
	Changes []DailyChange `json:"changes"`
}

// DailyChange holds from its time until the next.
type DailyChange struct {
	At             string `json:"at"`
	PriorityChange int64  `json:"priorityChange"`
	PriorityLimit  *int64 `json:"priorityLimit,omitzero"`
}

// Ref implements Resource.
func (g *Group) Ref() Ref { return Ref{groupKind, g.Name} }

func (g *Group) needs() []Ref { return nil }

func (g *Group) check(at strict.Value) []error {
	if g.Name == "" {
		return nil // the input says so
	}
	return g.Check(at.Refuse)
}

// Check finds the mistakes that do not depend on other groups.
func (g *Group) Check(refuse Refuse) (errs []error) {
	for i, policy := range g.Policies {
		if policy.Standard != nil && policy.DailySchedule != nil {
			errs = append(errs, refuse(fmt.Sprintf("policies[%d]", i), "it has both standard and dailySchedule: put a - before each"))
		}
	}
	return append(errs, faults(&priorityv1.Config{Groups: []*priorityv1.Group{g.Message()}}, refuse)...)
}

// Message is the group as the API has it.
func (g *Group) Message() *priorityv1.Group {
	m := &priorityv1.Group{Name: g.Name, BasePriority: g.BasePriority}
	for _, user := range g.Users {
		m.Users = append(m.Users, &priorityv1.Member{Name: user.Name, ExtraPriority: user.ExtraPriority})
	}
	for _, policy := range g.Policies {
		m.Policies = append(m.Policies, policy.message())
	}
	return m
}

func (p Policy) message() *priorityv1.Policy {
	if s := p.Standard; s != nil {
		return &priorityv1.Policy{Kind: &priorityv1.Policy_Standard{Standard: &priorityv1.StandardPolicy{
			PriorityLimit:   s.PriorityLimit,
			QueuedIncrement: s.QueuedIncrement, QueuedIncrementInterval: intervalMessage(s.QueuedIncrementInterval),
			ScheduledIncrement: s.ScheduledIncrement, ScheduledIncrementInterval: intervalMessage(s.ScheduledIncrementInterval),
		}}}
	}
	if p.DailySchedule == nil {
		return new(priorityv1.Policy)
	}
	daily := &priorityv1.DailySchedulePolicy{Zone: p.DailySchedule.Zone}
	for _, c := range p.DailySchedule.Changes {
		daily.Changes = append(daily.Changes, &priorityv1.DailyChange{At: c.At, PriorityChange: c.PriorityChange, PriorityLimit: c.PriorityLimit})
	}
	return &priorityv1.Policy{Kind: &priorityv1.Policy_DailySchedule{DailySchedule: daily}}
}

// GroupOf is the way back from Message.
func GroupOf(m *priorityv1.Group) *Group {
	g := &Group{Name: m.GetName(), BasePriority: m.GetBasePriority()}
	for _, user := range m.GetUsers() {
		g.Users = append(g.Users, Member{user.GetName(), user.GetExtraPriority()})
	}
	for _, policy := range m.GetPolicies() {
		g.Policies = append(g.Policies, policyOf(policy))
	}
	return g
}

func policyOf(m *priorityv1.Policy) Policy {
	if s := m.GetStandard(); s != nil {
		return Policy{Standard: &Standard{
			s.PriorityLimit, s.GetQueuedIncrement(), intervalOf(s.GetQueuedIncrementInterval()),
			s.GetScheduledIncrement(), intervalOf(s.GetScheduledIncrementInterval()),
		}}
	}
	daily := &DailySchedule{Zone: m.GetDailySchedule().GetZone()}
	for _, c := range m.GetDailySchedule().GetChanges() {
		daily.Changes = append(daily.Changes, DailyChange{c.GetAt(), c.GetPriorityChange(), c.PriorityLimit})
	}
	return Policy{DailySchedule: daily}
}

func intervalMessage(d *Duration) *durationpb.Duration {
	if d == nil {
		return nil
	}
	return durationpb.New(time.Duration(*d))
}

func intervalOf(m *durationpb.Duration) *Duration {
	if m == nil {
		return nil
	}
	return new(Duration(m.AsDuration()))
}
