// Package agenda keeps the list of the schedules that the queue still has work for, and says what
// each of them asks of a node.
package agenda

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	queuev1 "github.com/muster/muster/gen/muster/queue/v1"
	"github.com/muster/muster/internal/batch"
	"github.com/muster/muster/internal/bus"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/retry"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/internal/wake"
)

// Sweeps is the progress of each sweep. That of a schedule's end stands under its uid.
type Sweeps = bus.Mirror[queuev1.Sweep, *queuev1.Sweep]

// Agenda is the schedules that are open at one moment: not ended, or ended and not yet swept.
type Agenda struct {
	// Open is sorted by id. An item that has not changed is the same in the next agenda.
	Open []*Item
	// Outdated is closed once there is a newer agenda.
	Outdated chan struct{}
}

// Item is an open schedule, or nil.
func (a *Agenda) Item(id ids.Schedule) *Item {
	if i, found := slices.BinarySearchFunc(a.Open, id, func(item *Item, id ids.Schedule) int { return cmp.Compare(item.ID, id) }); found {
		return a.Open[i]
	}
	return nil
}

// Keeper has the current agenda. Its work grows with the open schedules, not with the catalog.
type Keeper struct {
	Catalog *catalog.Catalog
	current atomic.Pointer[Agenda]
	poked   wake.Signal

	mu    sync.Mutex
	open  map[ids.Schedule]*Item
	swept map[ids.Schedule]bool
	stale bool
}

// NewKeeper builds the first agenda.
func NewKeeper(c *catalog.Catalog, sweeps *Sweeps) (*Keeper, error) {
	k := &Keeper{Catalog: c, poked: wake.New(), open: map[ids.Schedule]*Item{}, swept: map[ids.Schedule]bool{}}
	k.current.Store(&Agenda{Outdated: make(chan struct{})})
	err := sweeps.Observe(k.noteSweep)
	c.Watch(k.noteSchedule)
	k.publish()
	return k, err
}

func (k *Keeper) noteSweep(key string, _, sweep *queuev1.Sweep) error {
	id, ofEnd := ids.Parse[ids.Schedule](key)
	k.mu.Lock()
	defer k.mu.Unlock()
	if sweep == nil {
		delete(k.swept, id)
	} else if ofEnd && sweep.GetStage() == queuev1.Sweep_STAGE_DONE {
		k.swept[id] = true
		k.set(id, nil)
	}
	return nil
}

func (k *Keeper) noteSchedule(id ids.Schedule, s *catalog.Schedule) {
	k.mu.Lock()
	defer k.mu.Unlock()
	// The sweep of a live query that is about to leave the catalog may have gone already.
	if s == nil || k.swept[id] || s.GetLive() != nil && s.End.Add(catalog.KeepQueries) < trigger.At(time.Now()) {
		k.set(id, nil)
	} else {
		k.set(id, newItem(s, k.Catalog))
	}
}

func (k *Keeper) set(id ids.Schedule, item *Item) {
	if k.open[id] == item {
		return
	}
	if k.open[id], k.stale = item, true; item == nil {
		delete(k.open, id)
	}
	k.poked.Send()
}

func (k *Keeper) publish() *Agenda {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stale {
		open := slices.SortedFunc(maps.Values(k.open), func(a, b *Item) int { return cmp.Compare(a.ID, b.ID) })
		close(k.current.Swap(&Agenda{Open: open, Outdated: make(chan struct{})}).Outdated)
		k.stale = false
	}
	return k.Current()
}

// Current never waits.
func (k *Keeper) Current() *Agenda { return k.current.Load() }

// Fresh is an agenda with every schedule that was stored before the call.
func (k *Keeper) Fresh(ctx context.Context) (*Agenda, error) {
	if err := k.Catalog.Sync(ctx); err != nil {
		return nil, err
	}
	return k.publish(), nil
}

// Knows reports whether an agenda is new enough to tell of a schedule, as open or as over.
func (k *Keeper) Knows(a *Agenda, id ids.Schedule) bool {
	if a.Item(id) != nil {
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.swept[id]
}

// Run keeps the agenda current until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	// Each new agenda wakes every session, so the pause makes one of a burst of changes.
	for ok := true; ok; ok = retry.Pause(ctx, batch.Linger) {
		select {
		case <-k.poked:
			k.publish()
		case <-ctx.Done():
		}
	}
}
