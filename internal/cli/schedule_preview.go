package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/output"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/internal/zones"
)

const maxPreview = 100_000

type previewView struct {
	At    string `json:"at"`
	Local string `json:"local"`
}

func schedulePreviewCommand(client *client) *cobra.Command {
	var when triggerFlags
	var afterText string
	var count int
	cmd := &cobra.Command{
		Use:     "preview",
		Short:   "Print the times at which a trigger would fire; needs no server",
		Example: `  muster schedule preview --cron "30 2 * * *" --zone America/New_York --after 2027-03-12`,
		Args:    command.Args(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if count < 1 || count > maxPreview {
				return fmt.Errorf("--count must be from 1 to %d", maxPreview)
			}
			c := &call{Command: cmd, format: client.format}
			rounds, after, err := when.rounds(afterText)
			if err != nil {
				return err
			}
			if when.elsewhere() {
				c.notef("The zone %s is shown as this machine's.", when.form.Zone)
			}
			printer := c.printer(output.List, "at", "local")
			for round := rounds.After(after); err == nil && printer.Count() < count && round.Time().Year() < 10000; round = rounds.After(round) {
				err = printer.Print(previewView{round.Time().Format(time.RFC3339Nano), round.Time().In(when.location()).Format("Mon 2006-01-02 15:04:05 MST")})
			}
			if printer.Count() == 0 {
				c.notef("It has no round after that time, other than those of `muster schedule run`.")
			}
			return printer.Close(err)
		},
	}
	cmd.Flags().SortFlags = false
	when.add(cmd.Flags())
	cmd.Flags().Var(text(&afterText), "after", "begin after this `time`, which also stands for now (default: now)")
	cmd.Flags().IntVar(&count, "count", 10, "how many times to print")
	return cmd
}

// rounds are those of a schedule that is created at the time in afterText, or else now. The ones
// to show are later than after.
func (f *triggerFlags) rounds(afterText string) (rounds *trigger.Rounds, after trigger.Instant, err error) {
	t, err := f.trigger()
	if err != nil {
		return nil, 0, err
	}
	now := time.Now().Truncate(time.Second)
	if afterText != "" {
		if now, err = command.ParseTime(afterText, now.In(f.location())); err != nil {
			return nil, 0, fmt.Errorf("--after: %w", err)
		}
	}
	given, err := f.startTime(now)
	if err != nil {
		return nil, 0, err
	}
	start, end := trigger.At(*cmp.Or(given, &now)), trigger.Never
	if after = trigger.At(now); !timing.IsCalendar(t) && afterText == "" || t.GetOnce() != nil && given == nil {
		after-- // the first round is at the start
	}
	if f.duration != 0 {
		end = start.Add(f.duration)
	}
	if timing.IsCalendar(t) && (t.GetZone() == "" || f.elsewhere()) {
		t.Zone = zones.Node // so that the rule takes this machine's
	}
	if t, err = timing.Complete(t); err != nil {
		return nil, 0, err
	}
	compiled, err := timing.Compile(t, start)
	if err != nil {
		return nil, 0, err
	}
	return trigger.NewRounds([]trigger.Span{{Rule: compiled.Rule(time.Local), From: start, Until: trigger.Never}}, nil, 0, end), after, nil
}
