package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	resultsv1 "github.com/muster/muster/gen/muster/results/v1"
	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/output"
)

// endTimeout bounds the calls that follow an interrupt.
const endTimeout = 5 * time.Second

func queryCommand(client *client) *cobra.Command {
	req := new(schedulev1.CreateQueryRequest)
	var what statementFlags
	var timeout, waitOffline time.Duration
	cmd := &cobra.Command{
		Use:   "query SQL",
		Short: "Ask the connected nodes now, and print rows as they answer",
		Example: `  muster query "SELECT pid, name FROM processes WHERE name = 'nc'" --target env=prod
  muster query "SELECT * FROM os_version" --wait-offline 24h`,
		Args: command.Args(0, 1),
		RunE: client.run(func(ctx context.Context, c *call, args []string) (err error) {
			what.sql = args
			if req.Statements, err = what.statements(); err != nil {
				return err
			}
			if len(req.GetStatements()) == 0 {
				return errors.New(`give the query, as in muster query "SELECT * FROM os_version"`)
			}
			req.Timeout, req.WaitOffline, req.RequestId, req.Destinations = given(timeout), given(waitOffline), rand.Text(), distinct(req.GetDestinations())
			// An interrupt must not come between the query's start and this program's knowing its id.
			created, err := c.schedules().CreateQuery(context.WithoutCancel(ctx), req)
			if err != nil {
				return err
			}
			return c.followQuery(ctx, created.GetSchedule())
		}),
	}
	flags := cmd.Flags()
	what.add(flags)
	addTarget(flags, &req.Target)
	flags.Var(command.Duration(&timeout), "timeout", "how long to wait for the nodes, and to let each execute, at most 1h (default 2m)")
	flags.Var(command.Duration(&waitOffline), "wait-offline", "keep it queued for absent nodes for this long, at most 30d")
	flags.BoolVar(&req.Urgent, "urgent", false, "give it the untouchable priority; for admins")
	flags.StringSliceVar(&req.Destinations, "to", nil, "a `destination` that also gets the results; may be repeated")
	return cmd
}

// followQuery prints results until all connected nodes have answered, the time is up or ctx ends.
func (c *call) followQuery(ctx context.Context, query *schedulev1.Schedule) error {
	progress := newQueryProgress(c, query)
	reading, finish := context.WithCancel(ctx)
	defer finish()
	// The signal would end this program with the query still running, as after `| head`.
	signal.Ignore(syscall.SIGPIPE)
	var counting sync.WaitGroup
	var drainErr error
	counting.Go(func() {
		defer finish()
		if !progress.await(reading) && reading.Err() == nil {
			drainErr = progress.drain(reading)
		}
	})
	reader := &historyReader{call: c, filter: &resultsv1.RunFilter{Schedule: query.GetUid(), Results: true}, follow: true, enough: progress.note}
	err := reader.print(reading, output.New(progress, c.format, output.Layout{Shape: output.Results, Columns: withStatement(query, "node")}))
	finish()
	counting.Wait()
	if errors.Is(err, syscall.EPIPE) {
		err = errors.New("the output was closed before all results were printed")
	}

	interrupted, queued := ctx.Err() != nil, query.GetLive().GetWaitsForOffline() && ctx.Err() == nil && !progress.closed
	progress.account(queued)
	// Nobody would see what a node answers from here on. One that is out of time is left to expire.
	if !queued && (interrupted || !progress.overdue()) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
		defer cancel()
		if _, endErr := c.schedules().DeleteSchedule(ctx, &schedulev1.DeleteScheduleRequest{Name: query.GetUid()}); status.Code(endErr) == codes.NotFound {
			return errors.New("someone else cancelled the query")
		} else if endErr != nil {
			c.notef("Cannot cancel the query, so nodes may still run it until %s: %v", *instant(query.GetEndTime()), c.explain(endErr))
		} else if interrupted {
			return errors.New("interrupted: the query is cancelled on the nodes")
		}
	}
	return cmp.Or(err, ctx.Err(), drainErr)
}

// withStatement adds the column that tells a schedule's statements apart, if it has several.
func withStatement(s *schedulev1.Schedule, columns ...string) []string {
	if len(s.GetStatements()) > 1 {
		return slices.Insert(columns, 1, "statement")
	}
	return columns
}
