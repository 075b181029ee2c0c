package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"time"

	"github.com/muster/muster/bench/child"
	"github.com/muster/muster/bench/profile"
	"github.com/muster/muster/internal/mesh"
)

const (
	// arbiterStacks are the queue's reporting and its pool of runs. dispatch has no lock but the pool's.
	arbiterStacks = `/internal/(arbiter|priorities|share)\.|/dispatch\.\(\*Queue\)\.(contend|seats) |sync\.\(\*Mutex\)\.\w+ \S+/dispatch\.`
	// A profile of this many samples with none of those stacks means that their names have changed.
	amplySampled = 500

	arbiterRate = 2000
	// arbiterRuns of each node give the profile enough samples to tell a few percent.
	arbiterRuns = 8
)

// uncontended has one run due on a node at a time, so that none waits for a slot or the budget.
func (w workload) uncontended() workload {
	w.split, w.rate, w.runs = true, min(arbiterRate, w.nodes), cmp.Or(w.runs, arbiterRuns)
	return w
}

// arbiterCost compares a run's CPU with what is left of it without the priority service's process and
// the queue's work for the arbiter. Two deployments would differ by more than that from noise alone.
func (p programs) arbiterCost(ctx context.Context, w workload) (found []comparison, err error) {
	err = child.With(ctx, func(ctx context.Context, scratch *child.Group) error {
		w := w.uncontended()
		w.profile = cmp.Or(w.profile, filepath.Join(scratch.Dir, "queue.prof"))
		return p.withProduct(ctx, w, func(ctx context.Context, m *product) error {
			if err := m.preparePaced(ctx); err != nil {
				return err
			}
			measured, err := m.measureRuns(ctx)
			if err != nil {
				return err
			}
			// A queue that has no arbiter goes on without one, which would cost less.
			if _, err := m.awaitArbiter(ctx); err != nil {
				return err
			}
			inQueue, all, err := profile.Count(w.profile, regexp.MustCompile(arbiterStacks))
			if err != nil {
				return err
			}
			if inQueue == 0 && all >= amplySampled {
				return fmt.Errorf("none of the queue's %d samples is of the arbiter", all)
			}
			rest := measured
			rest.cpu -= measured.cpuOf[mesh.Priority] + measured.cpuOf[mesh.Queue]*time.Duration(inQueue)/time.Duration(max(all, 1))
			found = []comparison{{measured.cpuPerRun(), rest.cpuPerRun()}}
			return m.checkArrival(ctx)
		})
	})
	return found, err
}
