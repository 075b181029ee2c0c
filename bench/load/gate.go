// Package load has what the simulated nodes and the floor's clients share, so that both servers
// are driven in the same way.
package load

import (
	"context"
	"sync"
	"time"

	"github.com/muster/muster/internal/retry"
)

// Slice is the span of time in which Counts.Busiest counts tasks.
const Slice = 100 * time.Millisecond

// Gate decides when nodes answer their tasks, which bounds the work, and counts their runs. To the
// server, a node that waits at the gate is still executing.
type Gate struct {
	mu      sync.Mutex
	allowed int
	changed chan struct{}
	gap     time.Duration
	next    time.Time
	counts  Counts
	slice   time.Time
	inSlice int
}

// Counts are totals over all nodes.
type Counts struct {
	Arrived, Sent, Acknowledged int
	// LastArrival is when the latest task came.
	LastArrival time.Time
	// Busiest is the most tasks that arrived in one Slice since the last Allow.
	Busiest int
}

// NewGate makes a gate that lets nothing through yet.
func NewGate() *Gate { return &Gate{changed: make(chan struct{})} }

// Allow lets each node answer this many more tasks. With a rate above zero, answers leave evenly
// spaced at that many a second over all nodes.
func (g *Gate) Allow(runs, rate int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.allowed, g.gap, g.counts.Busiest = g.allowed+runs, 0, 0
	if rate > 0 {
		g.gap = time.Second / time.Duration(rate)
	}
	close(g.changed)
	g.changed = make(chan struct{})
}

// Pass waits until a node that has answered so many tasks may answer the one that has just arrived.
// It reports false if ctx ended first.
func (g *Gate) Pass(ctx context.Context, answered int) bool {
	g.mu.Lock()
	g.counts.Arrived, g.counts.LastArrival = g.counts.Arrived+1, time.Now()
	if slice := g.counts.LastArrival.Truncate(Slice); !slice.Equal(g.slice) {
		g.slice, g.inSlice = slice, 0
	}
	g.inSlice++
	g.counts.Busiest = max(g.counts.Busiest, g.inSlice)
	for answered >= g.allowed {
		changed := g.changed
		g.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
		g.mu.Lock()
	}
	wait := max(time.Until(g.next), 0)
	g.next = time.Now().Add(wait + g.gap)
	g.mu.Unlock()

	if !retry.Pause(ctx, wait) {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.counts.Sent++
	return true
}

// Acknowledged counts a run that the server has acknowledged.
func (g *Gate) Acknowledged() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.counts.Acknowledged++
}

// Counts gives the totals so far.
func (g *Gate) Counts() Counts {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.counts
}

// Settle waits until all that is allowed has been acknowledged to a fleet of this size.
func (g *Gate) Settle(ctx context.Context, nodes int) error {
	g.mu.Lock()
	want := g.allowed * nodes
	g.mu.Unlock()
	return Reach(ctx, "runs acknowledged", want, func() (int, error) { return g.Counts().Acknowledged, nil })
}
