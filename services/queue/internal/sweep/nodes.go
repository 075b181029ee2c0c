package sweep

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/retry"
	"github.com/muster/muster/internal/wake"
	"github.com/muster/muster/services/queue/internal/roster"
	"github.com/muster/muster/services/queue/internal/waiting"
)

// nodesAtOnce is small, since each is read with its cursor in every schedule.
const nodesAtOnce = 100

// RunNodes sweeps for the nodes that were relabelled or retired, until ctx ends.
func (s *Sweeper) RunNodes(ctx context.Context) error {
	var mu sync.Mutex
	marked, found := map[string]*nodev1.Node{}, wake.New()
	if err := s.Fleet.Observe(func(id string, _, record *nodev1.Node) error {
		mu.Lock()
		defer mu.Unlock()
		if delete(marked, id); record.GetChanges().GetUnsweptMs() != 0 {
			marked[id] = record
			found.Send()
		}
		return nil
	}); err != nil {
		return err
	}
	for ctx.Err() == nil {
		select {
		case <-found:
		case <-ctx.Done():
		}
		mu.Lock()
		records := slices.Collect(maps.Values(marked))
		clear(marked)
		mu.Unlock()
		retry.Pause(ctx, settle)
		for some := range slices.Chunk(records, nodesAtOnce) {
			_ = retry.Until(ctx, s.Log, "close the runs of nodes that left a target", func() error { return s.nodes(ctx, some) }) // or ctx has ended
		}
	}
	return nil
}

func (s *Sweeper) nodes(ctx context.Context, records []*nodev1.Node) error {
	current, err := s.Agenda.Fresh(ctx)
	if err != nil {
		return err
	}
	nodes, err := s.Waiting.Read(ctx, records, waiting.Cursors(current.Open...))
	if err != nil {
		return err
	}
	for i := range nodes {
		for _, item := range current.Open {
			if stop, owed := (job{Item: item, leavers: true}).owed(&nodes[i]); owed {
				if err := s.close(ctx, item, &nodes[i], stop); err != nil {
					return err
				}
			}
		}
	}
	if err := s.Committer.Flush(ctx); err != nil {
		return err
	}
	for _, record := range records {
		if _, err := roster.Change(ctx, s.Fleet, record.GetId(), roster.Swept(record.GetChanges().GetUnsweptMs())); err != nil {
			return err
		}
	}
	return nil
}

// Tidy drops, each hour until ctx ends, the progress of the live queries that have left the catalog.
func (s *Sweeper) Tidy(ctx context.Context) {
	for retry.Pause(ctx, time.Hour) {
		_ = retry.Until(ctx, s.Log, "drop old sweeps", func() error { return s.tidy(ctx) }) // or ctx has ended
	}
}

func (s *Sweeper) tidy(ctx context.Context) error {
	// In this order, the catalog has the schedule of every sweep, unless it has dropped it.
	sweeps := s.Sweeps.After("")
	if err := s.Agenda.Catalog.Sync(ctx); err != nil {
		return err
	}
	var old []string
	for key := range sweeps {
		uid, _, _ := strings.Cut(key, ".")
		if id, _ := ids.Parse[ids.Schedule](uid); s.Agenda.Catalog.ByID(id) == nil {
			old = append(old, key)
		}
	}
	return s.Sweeps.Delete(ctx, old)
}
