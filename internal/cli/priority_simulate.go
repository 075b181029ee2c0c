package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/arbiter/simulate"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/output"
	"github.com/muster/muster/internal/simulation"
)

type simulatedView struct {
	Bunch         string  `json:"bunch"`
	User          string  `json:"user"`
	Arrived       float64 `json:"arrived_s"`
	Started       float64 `json:"started_s"`
	Finished      float64 `json:"finished_s"`
	Preemptions   int64   `json:"preemptions"`
	StartPriority int64   `json:"start_priority"`
}

// inSeconds has no more digits than milliseconds need.
func inSeconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func prioritySimulateCommand(client *client) *cobra.Command {
	return &cobra.Command{
		Use:   "simulate FILE",
		Short: "Play a described load through the arbiter's own decisions, with no server",
		Long: `Play a described load through the arbiter's own decisions, with no server. FILE may be -.

  budget: 1                      # runs in flight
  groups:                        # as for muster apply
    - name: analysts
      users: [{name: ana, extraPriority: 5}]
      policies:
        - standard: {priorityLimit: 50, queuedIncrement: 10, queuedIncrementInterval: 5s}
  bunches:
    - {name: a, user: ana, arrives: 0s, runs: 2, runTime: 10s}
    - {name: b, user: bob, arrives: 3s, runs: 1, runTime: 500ms, live: true}

It may also have untouchablePriority, liveQueryPriority, maxPreemptions, slots (of each node, which
the bunches then share) and start (for daily schedules; default ` + simulation.DefaultStart + `). A bunch may
be urgent.`,
		Args: command.Args(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c := &call{Command: cmd, format: client.format}
			s, err := simulation.Read(args[0])
			if err != nil {
				return err
			}
			for _, warning := range s.Warnings {
				c.notef("Warning: %s", warning)
			}
			outcomes, err := s.Run()
			if err != nil {
				return err
			}
			return c.printSimulated(outcomes)
		},
	}
}

func (c *call) printSimulated(outcomes []simulate.Outcome) error {
	printer := c.printer(output.List, "bunch", "user", "arrived_s", "started_s", "finished_s", "preemptions", "start_priority")
	for _, o := range outcomes {
		view := simulatedView{o.Name, o.User, inSeconds(o.Arrives), inSeconds(o.Started), inSeconds(o.Finished), o.Preemptions, o.StartPriority}
		if err := printer.Print(view); err != nil {
			return err
		}
	}
	if err := printer.Close(nil); err != nil || c.format != output.Table {
		return err
	}
	_, err := fmt.Fprint(c.OutOrStdout(), "\n", simulation.Timeline(outcomes))
	return err
}
