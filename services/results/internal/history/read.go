package history

import (
	"context"
	"slices"
	"strings"

	runv1 "github.com/muster/muster/gen/muster/run/v1"
	"github.com/muster/muster/internal/bus"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/sqlstore"
	"github.com/muster/muster/internal/trigger"
)

// maxSpan bounds the seqs that one call passes over.
const maxSpan = 50_000

// Filter selects runs of one schedule.
type Filter struct {
	Schedule ids.Schedule
	// Nodes are all nodes if empty.
	Nodes []ids.Node
	// Saved selects only the runs that are listed among results.
	Saved bool
}

// Visit takes the next record, and reports whether it wants more. It must not call History.
type Visit func(*runv1.Record) (more bool, err error)

// Place is a position in the order of List.
type Place struct {
	Round trigger.Instant
	Node  ids.Node
}

// Get returns a run, or nil.
func (h *History) Get(ctx context.Context, id ids.Run) (record *runv1.Record, err error) {
	err = h.db.View(ctx, func(tx *sqlstore.Tx) error {
		record, err = getRun(tx, id)
		return err
	})
	return record, err
}

func getRun(tx *sqlstore.Tx, id ids.Run) (*runv1.Record, error) {
	var data []byte
	if found, err := tx.Get(`SELECT record FROM runs WHERE `+byID, key(id), &data); !found {
		return nil, err
	}
	return bus.RecordFormat.Decode(data)
}

// LatestRound is the last round of a schedule that has a run, if any has.
func (h *History) LatestRound(ctx context.Context, schedule ids.Schedule) (round trigger.Instant, found bool, err error) {
	err = h.db.View(ctx, func(tx *sqlstore.Tx) error {
		found, err = tx.Get(`SELECT round FROM rounds WHERE schedule = ? ORDER BY round DESC LIMIT 1`, []any{int64(schedule)}, &round)
		return err
	})
	return round, found, err
}

func (f Filter) match(r *row) bool {
	return (!f.Saved || kind(r.kind) == saved) && (len(f.Nodes) == 0 || slices.Contains(f.Nodes, ids.Node(r.node)))
}

// List visits runs by round and node, from after a place, as history was at seq asOf. It returns
// the place from which to go on, or nil at the end.
func (h *History) List(ctx context.Context, f Filter, after Place, asOf Seq, visit Visit) (*Place, error) {
	query := `SELECT ` + rowColumns + ` FROM runs WHERE schedule = ? AND (round, node) > (?, ?) ORDER BY round, node`
	var nodes []any
	if len(f.Nodes) > 0 {
		query = `SELECT ` + rowColumns + ` FROM rounds CROSS JOIN runs
			WHERE rounds.schedule = ?1 AND rounds.round >= ?2 AND (rounds.round > ?2 OR runs.node > ?3)
			AND runs.schedule = rounds.schedule AND runs.round = rounds.round
			AND runs.node IN (?` + strings.Repeat(", ?", len(f.Nodes)-1) + `) ORDER BY rounds.round, runs.node`
		for _, node := range f.Nodes {
			nodes = append(nodes, int64(node))
		}
	}
	last, err := h.scan(ctx, scan{
		query: query,
		from:  row{round: int64(after.Round), node: int64(after.Node)},
		args:  func(from *row) []any { return append([]any{int64(f.Schedule), from.round, from.node}, nodes...) },
		match: func(r *row) bool { return r.seq <= asOf && f.match(r) },
	}, visit)
	if last == nil {
		return nil, err
	}
	return &Place{trigger.Instant(last.round), ids.Node(last.node)}, err
}

// Tail visits runs in commit order from after a seq, and returns the seq that it has reached.
func (h *History) Tail(ctx context.Context, f Filter, after Seq, visit Visit) (Seq, error) {
	return h.tail(ctx, `+schedule = ?`, int64(f.Schedule), after, f.match, visit)
}

// tail has a + before the schedule in its condition, which keeps the database to the order of seq.
func (h *History) tail(ctx context.Context, condition string, arg any, after Seq, match func(*row) bool, visit Visit) (Seq, error) {
	head, _ := h.Head()
	until := max(after, min(head, after+maxSpan))
	last, err := h.scan(ctx, scan{
		query: `SELECT ` + rowColumns + ` FROM runs WHERE seq > ? AND seq <= ? AND ` + condition + ` ORDER BY seq`,
		from:  row{seq: after},
		args:  func(from *row) []any { return []any{int64(from.seq), int64(until), arg} },
		match: match,
	}, visit)
	if last != nil {
		until = last.seq
	}
	return until, err
}
