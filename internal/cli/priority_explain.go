package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/output"
)

type explanation struct {
	bunchView
	Group       string      `json:"group"`
	Terms       []termView  `json:"terms"`
	Untouchable bool        `json:"untouchable"`
	Holders     []bunchView `json:"holders"`
	// NextRaise is null if ageing will not raise it.
	NextRaise   *float64 `json:"next_raise_s"`
	Budget      int64    `json:"budget"`
	BudgetInUse int64    `json:"budget_in_use"`
}

type termView struct {
	Reason string `json:"reason"`
	Change int64  `json:"change"`
	Total  int64  `json:"total"`
}

func viewExplanation(r *priorityv1.ExplainPriorityResponse) *explanation {
	e := &explanation{
		bunchView: viewBunch(r.GetBunch()), Group: r.GetGroup(), Untouchable: r.GetUntouchable(), Holders: []bunchView{},
		Budget: r.GetBudget(), BudgetInUse: r.GetRunning(),
	}
	for _, term := range r.GetTerms() {
		e.Terms = append(e.Terms, termView{term.GetReason(), term.GetChange(), term.GetTotal()})
	}
	for _, holder := range r.GetHolders() {
		e.Holders = append(e.Holders, viewBunch(holder))
	}
	if r.GetNextRaise() != nil {
		e.NextRaise = new(inSeconds(r.GetNextRaise().AsDuration()))
	}
	return e
}

func priorityExplainCommand(client *client) *cobra.Command {
	return &cobra.Command{
		Use:   "explain NAME",
		Short: "Say how the priority of a schedule or a live query comes about, and what it waits for",
		Args:  command.Args(1, 1),
		RunE: client.run(func(ctx context.Context, c *call, args []string) error {
			response, err := c.priorities().ExplainPriority(ctx, &priorityv1.ExplainPriorityRequest{Schedule: args[0]})
			if err != nil {
				return err
			}
			e := viewExplanation(response)
			if c.format != output.Table {
				return c.printOne(e)
			}
			return c.printLines(slices.Concat(e.sum(), []string{""}, e.waiting(), e.prospects())...)
		}),
	}
}

func (e *explanation) sum() []string {
	standing := fmt.Sprintf("is %s at place %d with", e.State, e.Place)
	if e.Round == nil {
		standing = "has no run on a connected node. One would start with"
	} else if e.Place == 0 {
		standing = "has no run on a connected node. Its round of " + *e.Round + " has"
	}
	lines, width := []string{fmt.Sprintf("%s, of the user %s, %s priority %d:", e.Schedule, e.User, standing, e.Priority)}, 0
	for _, term := range e.Terms {
		width = max(width, len(fmt.Sprintf("%+d", term.Change)))
	}
	for _, term := range e.Terms {
		lines = append(lines, fmt.Sprintf("  %+*d  %s", width, term.Change, term.Reason))
	}
	return lines
}

func (e *explanation) waiting() (lines []string) {
	if e.Running > 0 {
		lines = append(lines, fmt.Sprintf("It has %s executing.", counted(e.Running, "run")))
	}
	if e.WaitingForBudget > 0 {
		lines = append(lines, fmt.Sprintf("It has %s waiting for the fleet's budget. %s", counted(e.WaitingForBudget, "run"), budgetInUse(e.BudgetInUse, e.Budget)))
	}
	if e.WaitingForSlot > 0 {
		lines = append(lines, fmt.Sprintf("It has %s waiting for a slot on a busy node.", counted(e.WaitingForSlot, "run")))
	}
	if len(e.Holders) > 0 {
		lines = append(lines, "The most runs are held by:")
	}
	for _, h := range e.Holders {
		lines = append(lines, fmt.Sprintf("  %s, of the user %s: %s at priority %d", h.Schedule, h.User, counted(h.Running, "run"), h.Priority))
	}
	return lines
}

func (e *explanation) prospects() (lines []string) {
	if e.Preemptions > 0 {
		lines = append(lines, fmt.Sprintf("Its runs were preempted %s, last by %s.", counted(e.Preemptions, "time"), e.PreemptedBy))
	}
	if e.Untouchable {
		lines = append(lines, "It is untouchable: nothing preempts it.")
	}
	switch {
	case e.NextRaise != nil:
		wait := time.Duration(math.Ceil(*e.NextRaise)) * time.Second
		return append(lines, fmt.Sprintf("Ageing next raises it in %s, if it stays %s.", command.FormatDuration(wait), e.State))
	case e.Place > 0:
		return append(lines, fmt.Sprintf("Ageing will not raise it while it is %s.", e.State))
	default:
		return append(lines, "It does not age while it has no runs.")
	}
}
