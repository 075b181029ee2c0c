package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/output"
)

func (c *call) priorities() priorityv1.PriorityServiceClient {
	return priorityv1.NewPriorityServiceClient(c.conn)
}

type bunchView struct {
	// Place is 0 while it has no runs.
	Place            int64   `json:"place"`
	Schedule         string  `json:"schedule"`
	ScheduleUID      string  `json:"schedule_uid"`
	Round            *string `json:"round"`
	User             string  `json:"user"`
	Live             bool    `json:"live"`
	Urgent           bool    `json:"urgent"`
	State            string  `json:"state"`
	Priority         int64   `json:"priority"`
	Running          int64   `json:"running"`
	WaitingForBudget int64   `json:"waiting_for_budget"`
	WaitingForSlot   int64   `json:"waiting_for_slot"`
	Queued           int64   `json:"queued_s"`
	Scheduled        int64   `json:"scheduled_s"`
	Ageing           int64   `json:"ageing"`
	Preemptions      int64   `json:"preemptions"`
	PreemptedBy      string  `json:"preempted_by"`
}

func viewBunch(b *priorityv1.Bunch) bunchView {
	state := "idle"
	if b.GetState() != priorityv1.Bunch_STATE_UNSPECIFIED {
		state = strings.ToLower(strings.TrimPrefix(b.GetState().String(), "STATE_"))
	}
	return bunchView{
		Place: b.GetPlace(), Schedule: b.GetSchedule(), ScheduleUID: b.GetScheduleUid(), Round: instant(b.GetRoundTime()),
		User: b.GetUser(), Live: b.GetLive(), Urgent: b.GetUrgent(), State: state, Priority: b.GetPriority(),
		Running: b.GetRunning(), WaitingForBudget: b.GetWaitingForBudget(), WaitingForSlot: b.GetWaitingForSlot(),
		Queued: b.GetQueued().GetSeconds(), Scheduled: b.GetScheduled().GetSeconds(), Ageing: b.GetAgeing(),
		Preemptions: b.GetPreemptions(), PreemptedBy: b.GetPreemptedBy(),
	}
}

func budgetInUse(running, budget int64) string {
	return fmt.Sprintf("Budget in use: %d of %s.", running, counted(budget, "run"))
}

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func priorityShowCommand(client *client) *cobra.Command {
	return &cobra.Command{
		Use:   "show",
		Short: "List the work that runs or waits on connected nodes, foremost first",
		Args:  command.Args(0, 0),
		RunE: client.run(func(ctx context.Context, c *call, _ []string) (err error) {
			var page *priorityv1.ListBunchesResponse
			columns := []string{"place", "schedule", "user", "state", "priority", "running", "waiting_for_budget", "waiting_for_slot", "queued_s", "preemptions"}
			if err := printList(c, columns, "Nothing runs or waits.", viewBunch, func(token string) ([]*priorityv1.Bunch, string, error) {
				page, err = c.priorities().ListBunches(ctx, &priorityv1.ListBunchesRequest{PageToken: token})
				return page.GetBunches(), page.GetNextPageToken(), err
			}); err != nil {
				return err
			}
			use := budgetInUse(page.GetRunning(), page.GetBudget())
			if c.format == output.Table {
				return c.printLines(use)
			}
			c.notef("%s", use)
			return nil
		}),
	}
}

// printLines writes prose, for the table format.
func (c *call) printLines(lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(output.Printable(line) + "\n")
	}
	_, err := fmt.Fprint(c.OutOrStdout(), text.String())
	return err
}
