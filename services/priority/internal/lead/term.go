package lead

import (
	"context"
	"sync"
	"time"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/retry"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/internal/wake"
)

// The time between two decisions: the least, and the most if no replica reports.
const (
	shortestGap = 5 * time.Millisecond
	longestGap  = time.Second
)

// term is one unbroken time of leading.
type term struct {
	over    context.Context
	end     func() // and wait for its goroutine
	policy  func() *arbiter.Policy
	stirred wake.Signal

	mu      sync.Mutex
	arbiter *arbiter.Arbiter
	links   map[arbiter.Replica]*link
	bunches []*arbiter.Standing
}

// link is a replica's stream.
type link struct {
	// grants holds only the latest, since each replaces those before it.
	grants chan arbiter.Grant
	sent   arbiter.Grant
	// owed is set from a report until its answer.
	owed bool
}

func begin(ctx context.Context, known []*arbiter.Standing, policy func() *arbiter.Policy) *term {
	over, cancel := context.WithCancel(ctx)
	var deciding sync.WaitGroup
	t := &term{
		over: over, end: func() { cancel(); deciding.Wait() }, policy: policy, stirred: wake.New(),
		arbiter: arbiter.New(known, trigger.At(time.Now())), links: map[arbiter.Replica]*link{}, bunches: known,
	}
	deciding.Go(func() {
		for over.Err() == nil {
			select {
			case <-t.stirred:
			case <-time.After(longestGap):
			case <-over.Done():
			}
			started := time.Now()
			t.decide(trigger.At(started))
			retry.Pause(over, max(shortestGap, 4*time.Since(started)))
		}
	})
	return t
}

func (t *term) decide(now trigger.Instant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	decision := t.arbiter.Decide(t.policy(), now)
	t.bunches = decision.Bunches
	for id, l := range t.links {
		grant, member := decision.Grants[id]
		if !member || !l.owed && grant.Serial == l.sent.Serial && same(grant.Reclaim, l.sent.Reclaim) && same(grant.Floor, l.sent.Floor) {
			continue
		}
		select {
		case <-l.grants:
		default:
		}
		l.grants <- grant
		l.sent, l.owed = grant, false
	}
}

func same[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

// view is a copy of the bunches as the last decision left them.
func (t *term) view() []*arbiter.Standing {
	t.mu.Lock()
	defer t.mu.Unlock()
	bunches := make([]*arbiter.Standing, len(t.bunches))
	for i, b := range t.bunches {
		bunches[i] = &arbiter.Standing{Bunch: b.Bunch, Phase: b.Phase, IdleSince: b.IdleSince}
	}
	return bunches
}
