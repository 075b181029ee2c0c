// Package share keeps this replica's pool of runs ranked, and within its share of the fleet's budget.
package share

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	arbiterv1 "github.com/muster/muster/gen/muster/arbiter/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/internal/retry"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/internal/wake"
	"github.com/muster/muster/services/queue/internal/presence"
)

// The time between two passes: the least, the most while there are runs, and the most at all.
const (
	shortestGap = 20 * time.Millisecond
	busyGap     = 250 * time.Millisecond
	idleGap     = arbiter.Lease / 3
)

const (
	// silence is how long an arbiter may leave reports unanswered.
	silence = 2 * idleGap
	// redial is short, since the next try may reach the replica that leads.
	redial = 100 * time.Millisecond
	// firstWait is how long a new replica waits for its first grant, which a new arbiter may hold back.
	firstWait = arbiter.Rejoin
	// laterWait is far longer than a change of leader takes.
	laterWait = 30 * time.Second
)

var errSilent = errors.New("the arbiter does not answer")

// Keeper talks to the arbiter on behalf of a pool. With none it goes on within the last share, by
// the priorities that bunches start with and the ages that they had.
type Keeper struct {
	Pool *arbiter.Pool

	api        arbiterv1.ArbiterServiceClient
	priorities *priorities.Published
	replica    *presence.Replica
	log        *slog.Logger
	stirred    wake.Signal

	// These are under the pool's lock. reports is nil while there is no stream, and linked is set
	// once that has brought a grant.
	reports chan arbiter.Report
	linked  bool
	// patience is until when it waits for an arbiter with no share.
	patience time.Time
}

// NewKeeper makes a keeper, whose pool starts nothing until Run runs.
func NewKeeper(api arbiterv1.ArbiterServiceClient, published *priorities.Published, replica *presence.Replica, log *slog.Logger) *Keeper {
	k := &Keeper{api: api, priorities: published, replica: replica, log: log, stirred: wake.New(), patience: time.Now().Add(firstWait)}
	k.Pool = arbiter.NewPool(published.Policy(), trigger.At(time.Now()), k.stirred.Send)
	return k
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var helping sync.WaitGroup
	defer helping.Wait()
	helping.Go(func() { k.stayLinked(ctx) })
	helping.Go(func() { k.fallBack(ctx) })
	for ctx.Err() == nil {
		started := time.Now()
		gap := k.pass()
		retry.Pause(ctx, max(shortestGap, 4*time.Since(started)))
		select {
		case <-k.stirred:
		case <-time.After(time.Until(started.Add(gap))):
		case <-ctx.Done():
		}
	}
}

// pass preempts and reports, and returns how long the next may wait.
func (k *Keeper) pass() time.Duration {
	k.Pool.Lock()
	defer k.Pool.Unlock()
	k.apply(k.Pool.Grant())
	// While a report waits to be sent, the pool keeps what the next has to tell.
	if len(k.reports) == 0 {
		if report := k.Pool.Report(); k.reports != nil {
			k.reports <- report
		}
	}
	if k.Pool.Empty() {
		return idleGap
	}
	return busyGap
}

// apply needs the pool's lock.
func (k *Keeper) apply(grant arbiter.Grant) {
	now := trigger.At(time.Now())
	k.Pool.Rank(grant, k.priorities.Policy(), now)
	k.Pool.Preempt(now, !k.linked)
}

// fallBack gives a replica that has no share, and no arbiter to ask for one, an even part of the
// budget. It would otherwise run nothing at all.
func (k *Keeper) fallBack(ctx context.Context) {
	stranded := func() bool {
		return !k.linked && k.Pool.Grant().Share == 0 && time.Now().After(k.patience)
	}
	for retry.Pause(ctx, time.Second) {
		k.Pool.Lock()
		needed := stranded()
		k.Pool.Unlock()
		if !needed {
			continue
		}
		survey, err := k.replica.Survey(ctx)
		k.Pool.Lock()
		if err == nil && stranded() { // without the store it could take no node anyway
			share := max(1, k.priorities.Policy().Budget/int64(1+len(survey.Peers())))
			k.log.Warn("no arbiter has answered, so this replica takes an even share of the budget: is the priority service running?", "share", share)
			k.apply(arbiter.Grant{Share: share})
			k.stirred.Send()
		}
		k.Pool.Unlock()
	}
}

// Check is a health check.
func (k *Keeper) Check(context.Context) (string, error) {
	k.Pool.Lock()
	defer k.Pool.Unlock()
	detail := fmt.Sprintf("this replica may have %d runs executing", k.Pool.Grant().Share)
	if !k.linked {
		return "", fmt.Errorf("no arbiter answers, so nothing ages; %s", detail)
	}
	return detail, nil
}
