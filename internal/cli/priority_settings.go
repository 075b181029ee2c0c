package cli

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/command"
)

type settingsView struct {
	Budget              int64 `json:"budget"`
	UntouchablePriority int64 `json:"untouchable_priority"`
	LiveQueryPriority   int64 `json:"live_query_priority"`
	MaxPreemptions      int64 `json:"max_preemptions"`
}

func viewSettings(s *priorityv1.Settings) settingsView {
	return settingsView{s.GetBudget(), s.GetUntouchablePriority(), s.GetLiveQueryPriority(), s.GetMaxPreemptions()}
}

func prioritySettingsCommand(client *client) *cobra.Command {
	wanted, mask := new(priorityv1.Settings), new(fieldmaskpb.FieldMask)
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "settings",
		Short:   "Show or set the fleet's budget and the rules of preemption",
		Long:    "Show or set the fleet's budget and the rules of preemption.\n\nEach number may be the word default, which returns it to how it began.",
		Example: "  muster priority settings --budget 500",
		Args:    command.Args(0, 0),
		RunE: client.run(func(ctx context.Context, c *call, _ []string) error {
			if len(mask.GetPaths()) == 0 {
				found, err := c.priorities().GetSettings(ctx, new(priorityv1.GetSettingsRequest))
				if err != nil {
					return err
				}
				return c.printOne(viewSettings(found.GetSettings()))
			}
			updated, err := c.priorities().UpdateSettings(ctx, &priorityv1.UpdateSettingsRequest{Settings: wanted, UpdateMask: mask, ValidateOnly: dryRun})
			if err != nil {
				return err
			}
			c.noteDryRun(dryRun)
			return c.printOne(viewSettings(updated.GetSettings()))
		}),
	}
	add := func(flag, path string, into **int64, usage string) {
		cmd.Flags().Func(flag, usage, func(text string) error {
			if mask.Paths, *into = append(mask.Paths, path), nil; text == "default" {
				return nil
			}
			return setNumber(into, text)
		})
	}
	add("budget", "budget", &wanted.Budget, "the `number` of runs that may execute at once in the whole fleet")
	add("untouchable", "untouchable_priority", &wanted.UntouchablePriority, "the `priority` from which work is never preempted, and which an urgent query has")
	add("live-query", "live_query_priority", &wanted.LiveQueryPriority, "the `priority` that a live query has on top of its user's")
	add("max-preemptions", "max_preemptions", &wanted.MaxPreemptions, "the `number` of times that one run may be preempted, 0 to 100")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check and show the settings, but do not store them")
	return cmd
}
