package main

import (
	"context"
	"math"
	"time"

	"github.com/muster/muster/bench/child"
	"github.com/muster/muster/bench/floor"
	"github.com/muster/muster/bench/load"
)

// report is the cost of a complete run beside the floor. Counts are of the measured interval.
type report struct {
	Nodes int  `json:"nodes"`
	Rate  int  `json:"rate"`
	Split bool `json:"split"`

	CPU      float64 `json:"cpu_us_per_run"`
	FloorCPU float64 `json:"floor_cpu_us"`
	Ratio    float64 `json:"ratio"`

	WarmUp         int     `json:"runs_before"`
	Sent           int     `json:"runs_sent"`
	Delivered      int     `json:"runs_delivered"`
	PerSecond      float64 `json:"runs_per_second"`
	FloorPerSecond float64 `json:"floor_per_second"`
	ResidentKiB    float64 `json:"resident_kib_per_node"`

	// These show how far the product's traffic was from the floor's.
	TasksWithAck int `json:"tasks_with_ack"`
	Busiest      int `json:"most_tasks_in_100ms"`
	FloorBusiest int `json:"floor_most_tasks_in_100ms"`
	Reconnects   int `json:"reconnects"`
}

func round(x float64, decimals int) float64 {
	return math.Round(x*math.Pow10(decimals)) / math.Pow10(decimals)
}

// completeRuns measures the floor and then the product, since one process may not be able to open
// the connections for both.
func (p programs) completeRuns(ctx context.Context, w workload) (r report, err error) {
	least, err := p.measureFloor(ctx, w)
	if err != nil {
		return r, err
	}
	err = p.withProduct(ctx, w, func(ctx context.Context, m *product) (err error) {
		r, err = m.completeRuns(ctx, least)
		return err
	})
	return r, err
}

func (p programs) measureFloor(ctx context.Context, w workload) (measured interval, err error) {
	err = p.withFloor(ctx, w, func(ctx context.Context, g *child.Group, clients *floor.Clients) error {
		if err := w.warmUp(ctx, clients.Gate); err != nil {
			return err
		}
		measured, err = w.measure(ctx, g, clients.Gate, func() error { return nil })
		return err
	})
	return measured, err
}

func (m *product) completeRuns(ctx context.Context, least interval) (report, error) {
	prepare := m.prepareFlatOut
	if m.rate > 0 {
		prepare = m.preparePaced
	}
	if err := prepare(ctx); err != nil {
		return report{}, err
	}
	before, warmUp := m.fleet.Counts(), m.fleet.Gate.Counts().Sent
	measured, err := m.measureRuns(ctx)
	if err != nil {
		return report{}, err
	}
	after := m.fleet.Counts()
	if err := m.checkArrival(ctx); err != nil {
		return report{}, err
	}
	lines, err := m.file.Lines()
	return report{
		Nodes: m.nodes, Rate: m.rate, Split: m.split,
		CPU: round(measured.cpuPerRun(), 1), FloorCPU: round(least.cpuPerRun(), 1),
		Ratio:  round(measured.cpuPerRun()/least.cpuPerRun(), 2),
		WarmUp: warmUp, Sent: measured.runs, Delivered: lines - warmUp,
		PerSecond: round(measured.rate(), 0), FloorPerSecond: round(least.rate(), 0),
		ResidentKiB:  round(m.kibPerNode(measured.resident), 1),
		TasksWithAck: after.TasksWithAck - before.TasksWithAck, Reconnects: after.Broken - before.Broken,
		Busiest: measured.busiest, FloorBusiest: least.busiest,
	}, err
}

func (m *product) measureRuns(ctx context.Context) (measured interval, err error) {
	err = m.profiled(func() error {
		measured, err = m.measure(ctx, m.group, m.fleet.Gate, func() error { return m.drain(ctx) })
		return err
	})
	return measured, err
}

// prepareFlatOut leaves each node with a task in hand and more owed.
func (m *product) prepareFlatOut(ctx context.Context) error {
	if err := m.addSchedules(ctx, scheduleCount, time.Now(), day); err != nil {
		return err
	}
	m.startFleet(ctx, load.Spread{})
	if err := m.warmUp(ctx, m.fleet.Gate); err != nil {
		return err
	}
	return m.drain(ctx)
}

// preparePaced leaves one schedule firing at the rate, spread over time, and the others with their
// daily round done.
//
// A round is due on all connected nodes at once. But a node that sleeps through it runs it on waking
// and keeps that offset, so the fleet sleeps through the first round and wakes in turns.
func (m *product) preparePaced(ctx context.Context) error {
	if err := m.addSchedules(ctx, scheduleCount-1, time.Now(), day); err != nil {
		return err
	}
	m.startFleet(ctx, load.Spread{})
	m.fleet.Gate.Allow(scheduleCount-1, 0)
	if err := m.fleet.Gate.Settle(ctx, m.nodes); err != nil {
		return err
	}
	if err := m.drain(ctx); err != nil {
		return err
	}
	m.stopFleet()
	turns := m.turns()
	if err := m.addSchedules(ctx, 1, turns.Start, turns.Period); err != nil {
		return err
	}
	m.startFleet(ctx, turns)
	// The rate goes on without a pause, so the last of the warm-up is delivered at the measurement's cost.
	return m.warmUp(ctx, m.fleet.Gate)
}
