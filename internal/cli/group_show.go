package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/output"
	"github.com/muster/muster/internal/priorities"
)

// listedUsers is how many of a group's users a table of groups names.
const listedUsers = 4

type groupView struct {
	Name         string       `json:"name"`
	BasePriority int64        `json:"base_priority"`
	Users        []memberView `json:"users"`
	Policies     []any        `json:"policies"`
	ManagedBy    string       `json:"managed_by"`
}

type memberView struct {
	Name          string `json:"name"`
	ExtraPriority int64  `json:"extra_priority"`
}

type standardView struct {
	Kind               string  `json:"kind"`
	PriorityLimit      int64   `json:"priority_limit"`
	QueuedIncrement    int64   `json:"queued_increment"`
	QueuedInterval     float64 `json:"queued_increment_interval_s"`
	ScheduledIncrement int64   `json:"scheduled_increment"`
	ScheduledInterval  float64 `json:"scheduled_increment_interval_s"`
}

type dailyView struct {
	Kind    string            `json:"kind"`
	Zone    string            `json:"zone"`
	Changes []dailyChangeView `json:"changes"`
}

type dailyChangeView struct {
	At             string `json:"at"`
	PriorityChange int64  `json:"priority_change"`
	PriorityLimit  *int64 `json:"priority_limit"`
}

func viewGroup(g *priorityv1.Group) any {
	view := groupView{g.GetName(), g.GetBasePriority(), []memberView{}, []any{}, g.GetManagedBy()}
	for _, user := range g.GetUsers() {
		view.Users = append(view.Users, memberView{user.GetName(), user.GetExtraPriority()})
	}
	for _, policy := range g.GetPolicies() {
		view.Policies = append(view.Policies, viewPolicy(policy))
	}
	return view
}

func viewPolicy(p *priorityv1.Policy) any {
	if s := p.GetStandard(); s != nil {
		return standardView{
			"standard", s.GetPriorityLimit(), s.GetQueuedIncrement(), inSeconds(s.GetQueuedIncrementInterval().AsDuration()),
			s.GetScheduledIncrement(), inSeconds(s.GetScheduledIncrementInterval().AsDuration()),
		}
	}
	view := dailyView{Kind: "daily_schedule", Zone: p.GetDailySchedule().GetZone()}
	for _, c := range p.GetDailySchedule().GetChanges() {
		view.Changes = append(view.Changes, dailyChangeView{c.GetAt(), c.GetPriorityChange(), c.PriorityLimit})
	}
	return view
}

// groupRow is a group in a table of groups.
func groupRow(g *priorityv1.Group) any {
	return map[string]any{
		"name": g.GetName(), "base_priority": g.GetBasePriority(), "users": usersInWords(g, listedUsers), "policies": strings.Join(policiesInWords(g), "; "),
	}
}

func usersInWords(g *priorityv1.Group, most int) string {
	var words []string
	for _, user := range g.GetUsers()[:min(most, len(g.GetUsers()))] {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s=%d", user.GetName(), user.GetExtraPriority()), "=0"))
	}
	if more := len(g.GetUsers()) - most; more > 0 {
		words = append(words, fmt.Sprintf("and %d more", more))
	}
	if g.GetName() == priorities.DefaultGroup {
		words = append(words, "(all in no other group)")
	}
	return cmp.Or(strings.Join(words, ", "), "none")
}

func policiesInWords(g *priorityv1.Group) (words []string) {
	for _, policy := range g.GetPolicies() {
		if s := policy.GetStandard(); s != nil {
			words = append(words, fmt.Sprintf("%s%sup to %d", rateInWords(s.GetQueuedIncrement(), s.GetQueuedIncrementInterval(), "queued"),
				rateInWords(s.GetScheduledIncrement(), s.GetScheduledIncrementInterval(), "scheduled"), s.GetPriorityLimit()))
			continue
		}
		text := "daily in " + policy.GetDailySchedule().GetZone()
		for _, c := range policy.GetDailySchedule().GetChanges() {
			if text += fmt.Sprintf(", from %s %+d", c.GetAt(), c.GetPriorityChange()); c.PriorityLimit != nil {
				text += fmt.Sprint(" up to ", c.GetPriorityLimit())
			}
		}
		words = append(words, text)
	}
	if len(words) == 0 {
		return []string{"none"}
	}
	return words
}

func rateInWords(increment int64, interval *durationpb.Duration, state string) string {
	if increment == 0 {
		return ""
	}
	return fmt.Sprintf("%+d every %s %s, ", increment, command.FormatDuration(interval.AsDuration()), state)
}

func (c *call) printGroup(g *priorityv1.Group) error {
	if c.format != output.Table {
		return c.printOne(viewGroup(g))
	}
	line := func(title string, value any) string { return fmt.Sprintf("%-16s%v", title, value) }
	lines, title := []string{
		line("name:", g.GetName()), line("base priority:", g.GetBasePriority()), line("users:", usersInWords(g, len(g.GetUsers()))),
	}, "policies:"
	for _, policy := range policiesInWords(g) {
		lines, title = append(lines, line(title, policy)), ""
	}
	if g.GetManagedBy() != "" {
		lines = append(lines, line("managed by:", g.GetManagedBy()))
	}
	return c.printLines(lines...)
}

func groupShowCommand(client *client) *cobra.Command {
	return &cobra.Command{
		Use:   "show NAME",
		Short: "Show a group, its users and its policies",
		Args:  command.Args(1, 1),
		RunE: client.run(func(ctx context.Context, c *call, args []string) error {
			found, err := c.priorities().GetGroup(ctx, &priorityv1.GetGroupRequest{Name: args[0]})
			if err != nil {
				return err
			}
			return c.printGroup(found.GetGroup())
		}),
	}
}

func groupListCommand(client *client) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the groups",
		Args:  command.Args(0, 0),
		RunE: client.run(func(ctx context.Context, c *call, _ []string) error {
			view := viewGroup
			if c.format == output.Table {
				view = groupRow
			}
			return printList(c, []string{"name", "base_priority", "users", "policies"}, "No groups.", view,
				func(token string) ([]*priorityv1.Group, string, error) {
					page, err := c.priorities().ListGroups(ctx, &priorityv1.ListGroupsRequest{PageToken: token})
					return page.GetGroups(), page.GetNextPageToken(), err
				})
		}),
	}
}
