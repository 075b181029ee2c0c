package history

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	runv1 "github.com/muster/muster/gen/muster/run/v1"
	"github.com/muster/muster/internal/sqlstore"
	"github.com/muster/muster/internal/trigger"
)

// maxBacklog bounds the work of counting one.
const maxBacklog = 1_000_000

const (
	feedsDestination   = `kind = 2 AND seq <= (SELECT last_seq FROM feeds WHERE destination = ? AND schedule = runs.schedule)`
	destinationColumns = `name, url, request_id, created_ms, delivered, failure, managed_by`
)

// Destination is a stored destination.
type Destination struct {
	Name      string
	URL       string
	RequestID string
	ManagedBy string
	Created   trigger.Instant
	// Delivered is the seq up to which it has every result.
	Delivered Seq
	// Failure is why the latest delivery failed, or "".
	Failure string
}

func (d *Destination) columns() []any {
	return []any{&d.Name, &d.URL, &d.RequestID, &d.Created, &d.Delivered, &d.Failure, &d.ManagedBy}
}

// Destinations returns them all, by name.
func (h *History) Destinations(ctx context.Context) (all []Destination, err error) {
	err = h.db.View(ctx, func(tx *sqlstore.Tx) error {
		return tx.Each(`SELECT `+destinationColumns+` FROM destinations`, nil, func(rows *sql.Rows) error {
			all = append(all, Destination{})
			return rows.Scan(all[len(all)-1].columns()...)
		})
	})
	// Not in SQL, where the order would depend on the database's collation.
	slices.SortFunc(all, func(a, b Destination) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

// AddDestination stores a destination that has all results so far, unless its name is taken.
func (h *History) AddDestination(ctx context.Context, d Destination) (added bool, err error) {
	return h.change(ctx, `INSERT INTO destinations (name, url, request_id, created_ms, managed_by, delivered)
		VALUES (?, ?, ?, ?, ?, (SELECT seq FROM head)) ON CONFLICT DO NOTHING`,
		d.Name, d.URL, append([]byte{}, d.RequestID...), int64(d.Created), d.ManagedBy)
}

// DeleteDestination forgets a destination. Schedules that name it will feed a new one of that name.
func (h *History) DeleteDestination(ctx context.Context, name string) error {
	_, err := h.change(ctx, `DELETE FROM destinations WHERE name = ?`, name)
	return err
}

// Stands reports whether a destination has been neither deleted nor made anew.
func (h *History) Stands(ctx context.Context, d Destination) (found bool, err error) {
	err = h.db.View(ctx, func(tx *sqlstore.Tx) error {
		found, err = tx.Get(`SELECT 1 FROM destinations WHERE name = ? AND created_ms = ?`, []any{d.Name, int64(d.Created)}, new(int64))
		return err
	})
	return found, err
}

// Lease is a replica's right to deliver to a destination. It only spares repeats, which are allowed.
type Lease struct {
	// Holder is not zero.
	Holder int64
	Until  trigger.Instant
}

// Claim takes or renews the lease of a destination, unless another replica's lasts beyond now.
func (h *History) Claim(ctx context.Context, name string, lease Lease, now trigger.Instant) (d Destination, held bool, err error) {
	err = h.db.Transact(ctx, func(tx *sqlstore.Tx) error {
		held, err = tx.Get(`UPDATE destinations SET holder = ?1, lease_until_ms = ?2
			WHERE name = ?3 AND (holder = ?1 OR lease_until_ms <= ?4) RETURNING `+destinationColumns,
			[]any{lease.Holder, int64(lease.Until), name, int64(now)}, d.columns()...)
		return err
	})
	return d, held && err == nil, err
}

// Report stores how far delivery has come and renews the lease, if that is still this replica's.
func (h *History) Report(ctx context.Context, d Destination, lease Lease) (held bool, err error) {
	return h.change(ctx, `UPDATE destinations SET delivered = ?, failure = ?, lease_until_ms = ? WHERE name = ? AND holder = ?`,
		int64(d.Delivered), strings.ToValidUTF8(d.Failure, "\uFFFD"), int64(lease.Until), d.Name, lease.Holder)
}

func (h *History) change(ctx context.Context, query string, args ...any) (changed bool, err error) {
	err = h.db.Transact(ctx, func(tx *sqlstore.Tx) error {
		rows, err := tx.Exec(query, args...)
		changed = rows > 0
		return err
	})
	return changed && err == nil, err
}

// Feed is Tail for the results that go to a destination.
func (h *History) Feed(ctx context.Context, destination string, after Seq, visit Visit) (Seq, error) {
	return h.tail(ctx, feedsDestination, destination, after, func(*row) bool { return true }, func(record *runv1.Record) (bool, error) {
		if !slices.Contains(record.GetDestinations(), destination) {
			return true, nil // it is from before an edit added the destination
		}
		return visit(record)
	})
}

// Backlog counts, up to a million, the results that a destination has yet to receive.
func (h *History) Backlog(ctx context.Context, d Destination) (count int64, err error) {
	err = h.db.View(ctx, func(tx *sqlstore.Tx) error {
		_, err := tx.Get(`SELECT count(*) FROM (SELECT 1 FROM runs WHERE seq > ? AND `+feedsDestination+` ORDER BY seq LIMIT ?) AS waiting`,
			[]any{int64(d.Delivered), d.Name, maxBacklog}, &count)
		return err
	})
	return count, err
}
