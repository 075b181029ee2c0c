package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/muster/muster/bench/simulator"
	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
)

const (
	// smallFleet is the basis for creating a schedule, and growth is how many times --nodes the
	// largest fleet has.
	smallFleet = simulator.Racked
	growth     = 10
	pageSize   = 100

	createSamples = 51
)

// enrolled is a server whose nodes have all enrolled and never connected.
type enrolled struct {
	*deployment
	nodes int
	// targets has each schedule that was created, by name.
	targets map[string]string
	// listed is how many nodes the pages before pageToken had.
	listed    int
	pageToken string
}

// withEnrolled calls work with a server for each workload, all running at once.
func (p programs) withEnrolled(ctx context.Context, loads []workload, work func(context.Context, []*enrolled) error, ready ...*enrolled) error {
	if len(ready) == len(loads) {
		return work(ctx, ready)
	}
	w := loads[len(ready)]
	return p.withDeployment(ctx, w, func(ctx context.Context, d *deployment) error {
		if err := simulator.EnrolAbsent(ctx, d.token, w.nodes); err != nil {
			return err
		}
		return p.withEnrolled(ctx, loads, work, append(ready, &enrolled{deployment: d, nodes: w.nodes, targets: map[string]string{}})...)
	})
}

// fleetSizes compares the largest fleet with smaller ones: in creating a schedule through the API and
// then the CLI, each without and with a target, and in giving a page of nodes.
func (p programs) fleetSizes(ctx context.Context, w workload) (found []comparison, err error) {
	loads := []workload{{nodes: smallFleet}, {nodes: w.nodes}, {nodes: growth * w.nodes, profile: w.profile}}
	err = p.withEnrolled(ctx, loads, func(ctx context.Context, servers []*enrolled) error {
		small, middle, large := servers[0], servers[1], servers[2]
		compare := func(samples int, basis *enrolled, work func(*enrolled) error) error {
			ms, err := medians(samples, timed(func() error { return work(large) }), timed(func() error { return work(basis) }))
			if err == nil {
				found = append(found, comparison{ms[0], ms[1]})
			}
			return err
		}
		return large.profiled(func() error {
			for _, create := range []creator{createByAPI, createByCLI} {
				for _, targeted := range []bool{false, true} {
					if err := compare(w.samples(createSamples), small, func(e *enrolled) error { return e.create(ctx, create, targeted) }); err != nil {
						return err
					}
				}
			}
			// This many pages take in every node of the largest fleet.
			if err := compare(large.nodes/pageSize, middle, func(e *enrolled) error { return e.nextPage(ctx) }); err != nil {
				return err
			}
			return errors.Join(small.checkSchedules(ctx), large.checkSchedules(ctx))
		})
	})
	return found, err
}

// creator is a way to create a schedule.
type creator func(ctx context.Context, d *deployment, name, target string) error

func createByAPI(ctx context.Context, d *deployment, name, target string) error {
	created, err := schedulev1.NewScheduleServiceClient(d.admin).CreateSchedule(ctx, &schedulev1.CreateScheduleRequest{
		RequestId: name, Schedule: &schedulev1.Schedule{Name: name, Target: target, Statements: []*schedulev1.Statement{{Sql: simulator.SQL}}},
	})
	if warnings := created.GetWarnings(); len(warnings) > 0 {
		return fmt.Errorf("schedule %s: %s", name, warnings[0])
	}
	return err
}

func createByCLI(ctx context.Context, d *deployment, name, target string) error {
	args := []string{"schedule", "create", name, "--sql", simulator.SQL}
	if target != "" {
		args = append(args, "--target", target)
	}
	return d.cli(ctx, io.Discard, args...)
}

// create goes through the racks as targets, since a search's time depends on where its matches lie.
func (e *enrolled) create(ctx context.Context, create creator, targeted bool) error {
	name, target := fmt.Sprint("created-", len(e.targets)), ""
	if targeted {
		target = simulator.RackTarget(len(e.targets))
	}
	e.targets[name] = target
	return create(ctx, e.deployment, name, target)
}

// checkSchedules fails unless the catalog has just the schedules that were created, which fit a page.
func (e *enrolled) checkSchedules(ctx context.Context) error {
	page, err := schedulev1.NewScheduleServiceClient(e.admin).ListSchedules(ctx, new(schedulev1.ListSchedulesRequest))
	if err != nil {
		return err
	}
	stored := map[string]string{}
	for _, schedule := range page.GetSchedules() {
		stored[schedule.GetName()] = schedule.GetTarget()
	}
	if !maps.Equal(stored, e.targets) {
		return fmt.Errorf("the %d schedules in the catalog are not the %d that were created", len(stored), len(e.targets))
	}
	return nil
}

// nextPage reads on by name, and after the last page begins again. Each must have just the nodes
// that come next.
func (e *enrolled) nextPage(ctx context.Context) error {
	page, err := nodev1.NewNodeServiceClient(e.admin).ListNodes(ctx, &nodev1.ListNodesRequest{ByName: true, PageSize: pageSize, PageToken: e.pageToken})
	if err != nil {
		return err
	}
	left := e.nodes - e.listed
	if len(page.GetNodes()) != min(left, pageSize) || (page.GetNextPageToken() != "") != (left > pageSize) {
		return fmt.Errorf("with %d nodes left, a page has %d and the token %q", left, len(page.GetNodes()), page.GetNextPageToken())
	}
	for i, node := range page.GetNodes() {
		if want := simulator.Name(e.listed + i); node.GetName() != want {
			return fmt.Errorf("a page has %s in place of %s", node.GetName(), want)
		}
	}
	e.listed, e.pageToken = (e.listed+len(page.GetNodes()))%e.nodes, page.GetNextPageToken()
	return nil
}
