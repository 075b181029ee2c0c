package agenda

import (
	"maps"
	"slices"

	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/fleet"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/target"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/services/queue/internal/dispatch"
)

// Node is all that decides whether a node is in a target.
type Node struct {
	ID     ids.Node
	Record *nodev1.Node
	// Rows has at least the Sources of the schedules that are asked about.
	Rows map[ids.Schedule]target.Rows
}

// View is a node as targets see it.
func View(c *catalog.Catalog, node Node) target.Node {
	return target.Node{Node: node.Record, Rows: func(name string) target.Rows {
		if s := c.Named(name); s != nil {
			return node.Rows[s.ID]
		}
		return target.Rows{}
	}}
}

// Targets reports whether the node is in the target now, whether or not a rollout has reached it.
func (i *Item) Targets(node Node) bool {
	return !fleet.Retired(node.Record) && i.Aim().Matches(View(i.catalog, node))
}

// MayConcern is false only for a node that has no duty, whatever rows it has returned.
func (i *Item) MayConcern(record *nodev1.Node) bool {
	return lastRelabel(record.GetChanges().GetRelabels()) > i.Created ||
		slices.ContainsFunc(i.Aims, func(aim catalog.Aim) bool { return aim.MayMatch(record) })
}

func lastRelabel(relabels []*nodev1.Relabel) trigger.Instant {
	if len(relabels) == 0 {
		return 0
	}
	return trigger.Instant(relabels[len(relabels)-1].GetAtMs())
}

// Duty is what the schedule asks of a node.
func (i *Item) Duty(node Node) dispatch.Duty {
	record := node.Record
	d := dispatch.Duty{Schedule: &i.terms, Rounds: i.Rounds(record.GetZone()), Splay: i.Offset(node.ID)}
	reached, ok := i.Reached(node.ID)
	if len(i.previous.statements) > 0 {
		reached, ok = 0, true // the rollout only decides which statements it gets
	}
	if !ok {
		// If an earlier try at the rollout had reached the node, that spell ended as this one began.
		d.Until = trigger.At(i.GetRolloutProgress().GetStartTime().AsTime()) - 1
		d.Entered, d.Since = d.Until, d.Until
		return d
	}
	// A rollout only delays the round that it is in, unless that must not be run late.
	if round := d.Rounds.Latest(reached); d.CatchUp != dispatch.Skip && round >= trigger.At(i.GetRolloutProgress().GetStartTime().AsTime()) {
		reached = round
	}
	d.Entered, d.Since, d.Until = i.spell(View(i.catalog, node))
	d.Entered = max(d.Entered, reached, i.Created, trigger.At(record.GetEnrolTime().AsTime()), trigger.At(record.GetRestoreTime().AsTime()))
	d.Since = max(d.Since, d.Entered)
	if fleet.Retired(record) {
		d.Until = min(d.Until, trigger.At(record.GetRetireTime().AsTime()))
	}
	return d
}

// spell finds the node's latest unbroken time in the target, as Duty has it. It goes back through
// the changes of the target and of the node's labels together.
func (i *Item) spell(node target.Node) (entered, since, until trigger.Instant) {
	aims, labels, relabels := i.Aims, node.GetLabels(), node.GetChanges().GetRelabels()
	for end := trigger.Never; end > i.Created; {
		if aim := aims[len(aims)-1]; aim.MatchesWith(labels, node) {
			since, until = max(since, aim.Changed(node)), max(until, end)
		} else if until != 0 {
			return end, since, until
		}
		if end = lastRelabel(relabels); len(aims) > 1 && aims[len(aims)-2].Until >= end {
			end, aims = aims[len(aims)-2].Until, aims[:len(aims)-1]
		} else if end > i.Created {
			labels, relabels = undo(labels, relabels[len(relabels)-1]), relabels[:len(relabels)-1]
		}
	}
	return 0, since, until
}

func undo(labels map[string]string, relabel *nodev1.Relabel) map[string]string {
	before := maps.Collect(maps.All(labels))
	maps.Copy(before, relabel.GetFormer())
	for _, key := range relabel.GetAdded() {
		delete(before, key)
	}
	return before
}
