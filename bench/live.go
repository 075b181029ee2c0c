package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/muster/muster/bench/child"
	"github.com/muster/muster/bench/floor"
	"github.com/muster/muster/bench/simulator"
)

// liveSamples is how many queries, or rounds of the floor, a median is taken of.
const liveSamples = 7

// liveQuery compares a live query's time with that of a round of the floor.
func (p programs) liveQuery(ctx context.Context, w workload) ([]comparison, error) {
	var least, took []float64
	if err := p.withFloor(ctx, w, func(ctx context.Context, _ *child.Group, clients *floor.Clients) (err error) {
		least, err = medians(w.samples(liveSamples), func() (time.Duration, error) { return clients.Round(ctx) })
		return err
	}); err != nil {
		return nil, err
	}
	if err := p.withProduct(ctx, w, func(ctx context.Context, m *product) (err error) {
		took, err = m.timeQueries(ctx, m.query)
		return err
	}); err != nil {
		return nil, err
	}
	return []comparison{{took[0], least[0]}}, nil
}

// timeQueries connects the fleet, gives the median of each kind of query, and checks what arrived.
func (m *product) timeQueries(ctx context.Context, kinds ...func(context.Context) (time.Duration, error)) (ms []float64, err error) {
	if err := m.connectIdle(ctx); err != nil {
		return nil, err
	}
	var samplers []sampler
	for _, query := range kinds {
		samplers = append(samplers, func() (time.Duration, error) { return query(ctx) })
	}
	if err := m.profiled(func() error {
		ms, err = medians(m.samples(liveSamples), samplers...)
		return err
	}); err != nil {
		return nil, err
	}
	return ms, m.checkArrival(ctx)
}

// query is the time from the start of `muster query` to its last row. Every node must have answered.
func (m *product) query(ctx context.Context) (time.Duration, error) {
	file, err := os.OpenFile(m.printed.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if err := m.awaitQuiet(ctx); err != nil {
		return 0, err
	}
	m.fleet.Gate.Allow(1, 0)
	out, started := &stampedFile{file: file}, time.Now()
	if err := m.cli(ctx, out, "query", "-o", "jsonl", simulator.SQL); err != nil {
		return 0, err
	}
	lines, err := m.printed.Lines()
	if err != nil {
		return 0, err
	}
	if got := lines - m.queries*m.nodes; got != m.nodes {
		return 0, fmt.Errorf("a live query printed %d results for %d nodes", got, m.nodes)
	}
	m.queries++
	return out.last.Sub(started), nil
}

// stampedFile notes the time of its last write.
type stampedFile struct {
	file *os.File
	last time.Time
}

func (s *stampedFile) Write(text []byte) (int, error) {
	s.last = time.Now()
	return s.file.Write(text)
}
