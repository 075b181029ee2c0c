package priorities

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/internal/zones"
)

// The limits that muster.priority.v1 states. No sum of a group's numbers comes near overflowing.
const (
	maxNumber      = 1_000_000_000_000
	maxPreemptions = 100
	maxGroups      = 256
	maxUsers       = 4096
	maxPolicies    = 16
	maxChanges     = 48
	maxInterval    = 365 * 24 * time.Hour
	maxManagedBy   = 128
)

var (
	groupName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$`)
	userName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.@+_-]{0,63}$`)
)

// FieldError is a value that is refused.
type FieldError struct {
	// Group is empty for a setting.
	Group string
	// Field is the way to it as files write it, such as policies[0].standard.priorityLimit.
	Field   string
	Problem string
}

func (e *FieldError) Error() string {
	if e.Group == "" {
		return e.Field + ": " + e.Problem
	}
	return fmt.Sprintf("group %.128s: %s: %s", e.Group, e.Field, e.Problem)
}

// Faults are the parts of Compile's error, which may be nil.
func Faults(err error) (faults []*FieldError) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			if fault, ok := errors.AsType[*FieldError](part); ok {
				faults = append(faults, fault)
			}
		}
	}
	return faults
}

// checker collects the errors at one place in a config.
type checker struct {
	errs        *[]error
	group, path string
}

func (c checker) at(format string, args ...any) checker {
	c.path = strings.TrimPrefix(c.path+"."+fmt.Sprintf(format, args...), ".")
	return c
}

func (c checker) require(ok bool, format string, args ...any) bool {
	const enough = 20
	if !ok && len(*c.errs) < enough {
		*c.errs = append(*c.errs, &FieldError{c.group, c.path, fmt.Sprintf(format, args...)})
	}
	return ok
}

func (c checker) within(n, low, high int64) int64 {
	c.require(low <= n && n <= high, "%d is out of range: write %d to %d", n, low, high)
	return n
}

func (c checker) number(n int64) int64 { return c.within(n, -maxNumber, maxNumber) }

// Compile checks a config, which may be nil. Its error joins a *FieldError for each fault. Where
// two groups clash, the fault is the later one's.
func Compile(config *priorityv1.Config) (*arbiter.Policy, error) {
	config = withDefaults(config)
	c, settings := checker{errs: new([]error)}, config.GetSettings()
	p := &arbiter.Policy{
		Budget:         c.at("budget").within(settings.GetBudget(), 1, maxNumber),
		Untouchable:    c.at("untouchablePriority").number(settings.GetUntouchablePriority()),
		Live:           c.at("liveQueryPriority").number(settings.GetLiveQueryPriority()),
		MaxPreemptions: int(c.at("maxPreemptions").within(settings.GetMaxPreemptions(), 0, maxPreemptions)),
		Members:        map[string]arbiter.Member{},
	}
	if !c.at("groups").require(len(config.GetGroups()) <= maxGroups, "there may be at most %d", maxGroups) {
		return nil, errors.Join(*c.errs...)
	}
	for i, stored := range config.GetGroups() {
		c.group = stored.GetName()
		c.at("name").require(groupName.MatchString(c.group), "write 1 to 128 letters, digits, - and _, beginning with a letter or digit")
		c.at("name").require(Find(config, c.group) == i, "two groups have it")
		c.at("managedBy").require(len(stored.GetManagedBy()) <= maxManagedBy, "it may have at most %d bytes", maxManagedBy)
		g := c.compileGroup(stored)
		if g.Name == DefaultGroup {
			p.Default = g
		}
		for j, user := range stored.GetUsers() {
			c, name := c.at("users[%d]", j), user.GetName()
			c.at("name").require(userName.MatchString(name), "%.70q is no user's name: write 1 to 64 letters, digits and .@+_-", name)
			if other, taken := p.Members[name]; taken {
				c.at("name").require(false, "%s is also in the group %s, and a user can be in only one, once", name, other.Name)
			}
			p.Members[name] = arbiter.Member{Group: g, Extra: c.at("extraPriority").number(user.GetExtraPriority())}
		}
		c.at("users").require(len(p.Members) <= maxUsers, "all groups together may have at most %d", maxUsers)
	}
	return p, errors.Join(*c.errs...)
}

func (c checker) compileGroup(stored *priorityv1.Group) *arbiter.Group {
	g := &arbiter.Group{Name: stored.GetName(), Base: c.at("basePriority").number(stored.GetBasePriority())}
	if !c.at("policies").require(len(stored.GetPolicies()) <= maxPolicies, "a group may have at most %d", maxPolicies) {
		return g
	}
	for i, policy := range stored.GetPolicies() {
		switch c := c.at("policies[%d]", i); kind := policy.GetKind().(type) {
		case *priorityv1.Policy_Standard:
			g.Standard = append(g.Standard, c.at("standard").compileStandard(kind.Standard))
		case *priorityv1.Policy_DailySchedule:
			g.Daily = append(g.Daily, c.at("dailySchedule").compileDaily(kind.DailySchedule))
		default:
			c.require(false, "give either standard or dailySchedule")
		}
	}
	slices.SortStableFunc(g.Standard, func(a, b arbiter.Standard) int { return cmp.Compare(a.Limit, b.Limit) })
	return g
}

func (c checker) compileStandard(s *priorityv1.StandardPolicy) arbiter.Standard {
	c.at("priorityLimit").require(s != nil && s.PriorityLimit != nil, "it is missing: say how high the policy may raise a priority")
	return arbiter.Standard{
		Limit:     c.at("priorityLimit").number(s.GetPriorityLimit()),
		Queued:    c.compileRate("queuedIncrement", s.GetQueuedIncrement(), s.GetQueuedIncrementInterval()),
		Scheduled: c.compileRate("scheduledIncrement", s.GetScheduledIncrement(), s.GetScheduledIncrementInterval()),
	}
}

func (c checker) compileRate(field string, increment int64, interval *durationpb.Duration) arbiter.Rate {
	d := interval.AsDuration().Truncate(time.Millisecond)
	c.at("%sInterval", field).require(interval == nil && increment == 0 || d >= time.Second && d <= maxInterval, "write an interval from 1s to 365d")
	return arbiter.Rate{Increment: c.at("%s", field).within(increment, 0, maxNumber), Interval: d}
}

func (c checker) compileDaily(d *priorityv1.DailySchedulePolicy) (changes []arbiter.Change) {
	zone, err := zones.Load(d.GetZone())
	if d.GetZone() == "" {
		err = errors.New("it is missing: give an IANA name such as Europe/Berlin or UTC, so that the times mean the same everywhere")
	}
	if n := len(d.GetChanges()); !c.at("zone").require(err == nil, "%v", err) || !c.at("changes").require(n >= 1 && n <= maxChanges, "give 1 to %d", maxChanges) {
		return nil
	}
	clocks := map[*trigger.Rounds]time.Duration{}
	for i, change := range d.GetChanges() {
		c := c.at("changes[%d]", i)
		clock, err := trigger.ParseClock(change.GetAt())
		if !c.at("at").require(err == nil, "%v", err) {
			continue
		}
		c.at("at").require(!slices.Contains(slices.Collect(maps.Values(clocks)), clock), "another change of the policy is at %s", change.GetAt())
		at, limit := trigger.NewRounds([]trigger.Span{{Rule: trigger.Daily(clock).In(zone), Until: trigger.Never}}, nil, 0, trigger.Never), int64(math.MaxInt64)
		if change.PriorityLimit != nil {
			limit = c.at("priorityLimit").number(change.GetPriorityLimit())
		}
		clocks[at] = clock
		changes = append(changes, arbiter.Change{
			At: at, Text: change.GetAt() + " " + d.GetZone(), By: c.at("priorityChange").number(change.GetPriorityChange()), Limit: limit,
		})
	}
	slices.SortFunc(changes, func(a, b arbiter.Change) int { return cmp.Compare(clocks[a.At], clocks[b.At]) })
	return changes
}
