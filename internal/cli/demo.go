package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/agent"
	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	resultsv1 "github.com/muster/muster/gen/muster/results/v1"
	runv1 "github.com/muster/muster/gen/muster/run/v1"
	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/output"
	"github.com/muster/muster/internal/server"
)

const (
	demoSQL    = "SELECT pid, name, resident_size / 1048576 AS memory_mib FROM processes ORDER BY resident_size DESC LIMIT 5"
	demoEvery  = 2 * time.Second
	demoRounds = 3
)

func demoCommand(shared *client) *cobra.Command {
	var stay bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a server, an agent and a schedule on this machine, and print its rows",
		Args:  command.Args(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			dir, err := os.MkdirTemp("", "muster-demo-")
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
			d := &demo{dir: dir, stay: stay, log: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))}
			return d.run(cmd, shared)
		},
	}
	cmd.Flags().BoolVar(&stay, "stay", false, "keep running until interrupted, so that you can try other commands")
	return cmd
}

type demo struct {
	dir  string
	stay bool
	log  *slog.Logger
}

func (d *demo) run(cmd *cobra.Command, shared *client) error {
	// The server outlives the agent and the client, so that neither sees it go.
	serverCtx, stopServer := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer stopServer()
	group, serverCtx := errgroup.WithContext(serverCtx)
	anyPort := server.Port{Listen: "127.0.0.1:0"}
	config := server.Config{Data: filepath.Join(d.dir, "server"), Clients: anyPort, Nodes: anyPort}
	group.Go(func() error {
		return server.Run(serverCtx, config, d.log, func(ready server.Ready) {
			group.Go(func() error {
				defer stopServer()
				admin := &client{configPath: ready.AdminConfig, format: shared.format}
				return admin.run(func(ctx context.Context, c *call, _ []string) error {
					ctx, stop := context.WithCancel(ctx)
					defer context.AfterFunc(serverCtx, stop)()
					defer stop()
					c.notef("A server and an agent are running in %s, which goes when they stop.", d.dir)
					if d.stay {
						c.notef("To try other commands in another terminal: export MUSTER_CONFIG=%s", ready.AdminConfig)
					}
					return d.withAgent(ctx, c)
				})(cmd, nil)
			})
		})
	})
	return group.Wait()
}

func (d *demo) withAgent(ctx context.Context, c *call) error {
	token, err := nodev1.NewNodeServiceClient(c.conn).CreateJoinToken(ctx, &nodev1.CreateJoinTokenRequest{Uses: 1})
	if err != nil {
		return err
	}
	config := agent.Defaults()
	config.Data, config.Log = filepath.Join(d.dir, "agent"), d.log
	config.JoinToken = func() (string, error) { return token.GetToken(), nil }

	ctx, stopAgent := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return agent.Run(ctx, config) })
	group.Go(func() error {
		defer stopAgent()
		return d.show(ctx, c)
	})
	defer stopAgent()
	return group.Wait()
}

func (d *demo) show(ctx context.Context, c *call) error {
	c.notef("muster schedule create demo --every %v --sql %q", demoEvery, demoSQL)
	if _, err := schedulev1.NewScheduleServiceClient(c.conn).CreateSchedule(ctx, &schedulev1.CreateScheduleRequest{Schedule: &schedulev1.Schedule{
		Name:       "demo",
		Statements: []*schedulev1.Statement{{Sql: demoSQL}},
		Trigger:    &schedulev1.Trigger{Kind: &schedulev1.Trigger_Every{Every: given(demoEvery)}},
	}}); err != nil {
		return err
	}
	c.notef("muster results demo --follow")
	var failure error
	rounds := 0
	reader := &historyReader{call: c, filter: &resultsv1.RunFilter{Schedule: "demo", Results: true}, follow: true, enough: func(run *resultsv1.Run) bool {
		if rounds++; run.GetOutcome() != runv1.Outcome_OUTCOME_OK {
			failure = fmt.Errorf("the query failed on this machine: %s", run.GetError())
		}
		return !d.stay && (failure != nil || rounds == demoRounds)
	}}
	return errors.Join(reader.print(ctx, c.printer(output.Results, "node", "due_at")), failure)
}
