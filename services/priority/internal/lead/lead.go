// Package lead runs the arbiter while this replica holds the lease.
package lead

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	arbiterv1 "github.com/muster/muster/gen/muster/arbiter/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/health"
	"github.com/muster/muster/internal/retry"
	"github.com/muster/muster/internal/stored"
	"github.com/muster/muster/internal/telemetry"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/services/priority/internal/lease"
)

const (
	renewEvery = time.Second
	leaseTime  = 3 * renewEvery
)

// Leader is the ArbiterService of one replica.
type Leader struct {
	arbiterv1.UnsafeArbiterServiceServer
	Store  lease.Store
	Policy func() *arbiter.Policy
	Log    *slog.Logger

	term      atomic.Pointer[term] // nil while it stands by
	holding   health.Latest
	holder    string
	saved     []byte
	receiving sync.WaitGroup
}

// Close comes once no call is open.
func (l *Leader) Close() error {
	l.receiving.Wait()
	return l.Store.Close()
}

// Run leads whenever it can, until ctx ends or it meets a snapshot from a later version.
func (l *Leader) Run(ctx context.Context) error {
	l.holder = rand.Text()
	defer l.resign(ctx)
	for renewed, ok := time.Now(), true; ok; ok = retry.Pause(ctx, renewEvery) {
		started := time.Now()
		switch err := l.holding.Note(l.hold(ctx)); {
		case err == nil:
			renewed = started
		case errors.Is(err, stored.ErrNewer):
			return err
		case time.Since(renewed) > leaseTime-renewEvery:
			l.stepDown(err.Error())
		}
	}
	return nil
}

func (l *Leader) hold(ctx context.Context) error {
	call, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	snapshot, err := l.unsaved()
	if err != nil {
		return err
	}
	hold, err := l.Store.Hold(call, l.holder, leaseTime, snapshot)
	switch {
	case err != nil:
		return fmt.Errorf("the store of the lease does not answer: %w", err)
	case hold == lease.Denied:
		l.stepDown("another replica leads")
		return nil
	case hold == lease.Kept && l.term.Load() != nil:
		if snapshot != nil {
			l.saved = snapshot
		}
		return nil
	}
	if l.saved, err = l.Store.Load(call); err != nil || l.saved == nil && l.term.Load() != nil {
		return err // if the store was wiped, this replica has the only copy
	}
	known, err := decodeSnapshot(l.saved)
	if errors.Is(err, stored.ErrNewer) {
		return err
	} else if err != nil {
		l.Log.Error("the stored ages cannot be read, so bunches age afresh", "error", err)
	}
	l.stepDown("its lease had run out")
	l.term.Store(begin(ctx, known, l.Policy))
	l.Log.Info("leading", "bunches", len(known))
	return nil
}

// unsaved is the snapshot to store, or nil if there is nothing new.
func (l *Leader) unsaved() ([]byte, error) {
	t := l.term.Load()
	if t == nil {
		return nil, nil
	}
	snapshot, err := encodeSnapshot(t.view())
	if bytes.Equal(snapshot, l.saved) {
		return nil, err
	}
	return snapshot, err
}

func (l *Leader) stepDown(why string) {
	if t := l.term.Swap(nil); t != nil {
		t.end()
		l.Log.Info("no longer leading", "reason", why)
	}
}

// resign spares the next leader the wait for the lease to run out.
func (l *Leader) resign(ctx context.Context) {
	snapshot, _ := l.unsaved() // the last one stands otherwise
	l.stepDown("it is stopping")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
	defer cancel()
	_, _ = l.Store.Hold(ctx, l.holder, 0, snapshot) // or the lease runs out
}

// Bunches are all that the leader knows, in order, with their priorities as they are now.
func (l *Leader) Bunches(ctx context.Context) (bunches []*arbiter.Standing, err error) {
	if t := l.term.Load(); t != nil {
		bunches = t.view()
	} else if snapshot, err := l.Store.Load(ctx); err != nil {
		return nil, err
	} else if bunches, err = decodeSnapshot(snapshot); err != nil {
		return nil, err
	}
	arbiter.Rank(bunches, l.Policy().At(trigger.At(time.Now())))
	return bunches, nil
}

// Observe adds the leader to the health board and, until ctx ends, to the metrics.
func (l *Leader) Observe(ctx context.Context, add health.Add) {
	add("arbiter", func(ctx context.Context) (string, error) {
		_, err := l.holding.Check(ctx)
		if l.term.Load() == nil {
			return "standing by", err
		}
		return "leading", err
	})
	gauge := func(name, description string, value func(*arbiter.Counts) int64) {
		telemetry.Gauge(ctx, name, "", description, func(_ context.Context, observe telemetry.Observe) {
			if t := l.term.Load(); t != nil {
				total := int64(0)
				for _, b := range t.view() {
					total += value(&b.Counts)
				}
				observe(float64(total))
			}
		})
	}
	gauge("muster.runs.executing", "Runs that take the fleet's budget.", (*arbiter.Counts).Executing)
	gauge("muster.runs.queued", "Runs on connected nodes that wait for the budget or a slot.",
		func(c *arbiter.Counts) int64 { return c[arbiter.Waiting] + c[arbiter.Blocked] })
}
