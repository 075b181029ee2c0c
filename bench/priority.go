package main

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster/muster/bench/load"
	"github.com/muster/muster/bench/simulator"
	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
)

// preemption compares a live query's time on a fleet that is full of slow runs with its time on an idle one.
func (p programs) preemption(ctx context.Context, w workload) (found []comparison, err error) {
	err = p.withProduct(ctx, w, func(ctx context.Context, m *product) error {
		if _, err := priorityv1.NewPriorityServiceClient(m.admin).UpdateSettings(ctx, &priorityv1.UpdateSettingsRequest{
			Settings: &priorityv1.Settings{Budget: new(int64(m.nodes))}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"budget"}},
		}); err != nil {
			return err
		}
		ms, err := m.timeQueries(ctx, m.preemptingQuery, m.query)
		if err == nil {
			found = []comparison{{ms[0], ms[1]}}
		}
		return err
	})
	return found, err
}

// preemptingQuery is query while each node executes a slow run, which goes on until the query is over.
// Those runs are new each time, since one can be preempted only so often.
func (m *product) preemptingQuery(ctx context.Context) (time.Duration, error) {
	release, before := m.fleet.HoldSlow(), m.fleet.Counts().Yielded
	awaitSlow := func() error {
		return load.Reach(ctx, "slow runs executing", m.nodes, func() (int, error) { return m.fleet.Counts().Lingering, nil })
	}
	if err := m.addSchedule(ctx, simulator.SlowSQL, time.Now(), day); err != nil {
		return 0, err
	}
	if err := awaitSlow(); err != nil {
		return 0, err
	}
	if budget, err := m.awaitArbiter(ctx); err != nil {
		return 0, err
	} else if budget != m.nodes {
		return 0, fmt.Errorf("%d runs do not fill a budget of %d", m.nodes, budget)
	}
	took, err := m.query(ctx)
	if err != nil {
		return 0, err
	}
	if err := awaitSlow(); err != nil {
		return 0, err
	}
	if yielded := m.fleet.Counts().Yielded - before; yielded != m.nodes {
		return 0, fmt.Errorf("a query of %d nodes preempted %d runs", m.nodes, yielded)
	}
	m.fleet.Gate.Allow(1, 0)
	release()
	if err := m.fleet.Gate.Settle(ctx, m.nodes); err != nil {
		return 0, err
	}
	return took, m.drain(ctx)
}

// awaitArbiter waits until the arbiter has heard that each node executes a run, and gives the budget.
func (m *product) awaitArbiter(ctx context.Context) (budget int, err error) {
	err = load.Reach(ctx, "runs that the arbiter knows to execute", m.nodes, func() (int, error) {
		list, err := priorityv1.NewPriorityServiceClient(m.admin).ListBunches(ctx, new(priorityv1.ListBunchesRequest))
		budget = int(list.GetBudget())
		return int(list.GetRunning()), err
	})
	return budget, err
}
