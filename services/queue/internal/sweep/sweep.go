// Package sweep gives an outcome to the runs that nodes still owe when their schedule ends, or when
// they leave its target.
//
// A connected node's session closes its own, so this is for the others. It only appends records
// that history takes once and that an answer replaces, so every step can be repeated.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	queuev1 "github.com/muster/muster/gen/muster/queue/v1"
	"github.com/muster/muster/internal/fleet"
	"github.com/muster/muster/internal/retry"
	"github.com/muster/muster/internal/stored"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/services/queue/internal/agenda"
	"github.com/muster/muster/services/queue/internal/commit"
	"github.com/muster/muster/services/queue/internal/dispatch"
	"github.com/muster/muster/services/queue/internal/waiting"
)

const (
	// leaseTime only saves work: two replicas on one sweep would do no harm.
	leaseTime = 10 * time.Second
	// settle lets the results that were on their way arrive first.
	settle = 500 * time.Millisecond
	// stragglerMargin is how long past its timeout a connected node has to answer.
	stragglerMargin = 30 * time.Second
	maxSleep        = 10 * time.Minute
)

// Format is the stored form of a sweep's progress.
var Format = stored.NewFormat[queuev1.Sweep]("sweep")

var errLeaseLost = errors.New("another replica has taken over")

// Sweeper does the sweeps.
type Sweeper struct {
	Agenda    *agenda.Keeper
	Sweeps    *agenda.Sweeps
	Fleet     *fleet.Fleet
	Waiting   waiting.Reader
	Committer *commit.Committer
	Log       *slog.Logger
}

// job is one pass over the fleet for a schedule. At its end, that first closes the runs of offline
// nodes and, if any connected node still owed one, everyone's again once that run's time is up.
type job struct {
	*agenda.Item
	key string
	// leavers limits it to the nodes that have left the target.
	leavers bool
	// retargeted is the time of the change of target, or 0 for the sweep at the end.
	retargeted trigger.Instant
}

func jobsOf(item *agenda.Item) (jobs []job) {
	if n := len(item.Aims); n > 1 {
		jobs = append(jobs, job{item, item.GetUid() + ".target", true, item.Aims[n-2].Until})
	}
	return append(jobs, job{Item: item, key: item.GetUid()})
}

// Run sweeps for schedules until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	for ctx.Err() == nil {
		current, wake := s.Agenda.Current(), trigger.At(time.Now().Add(maxSleep))
		for _, item := range current.Open {
			for _, j := range jobsOf(item) {
				_ = retry.Until(ctx, s.Log, "close a schedule's unanswered runs", func() error {
					next, err := s.advance(ctx, j)
					if err == nil {
						wake = min(wake, next)
					}
					return err
				}) // it fails only once ctx has ended
			}
		}
		select {
		case <-time.After(time.Until(wake.Time())):
		case <-current.Outdated:
		case <-ctx.Done():
		}
	}
}

// advance does all that can be done for the job now, and returns when to look again.
func (s *Sweeper) advance(ctx context.Context, j job) (trigger.Instant, error) {
	if start := s.startsAt(j.resume(s.Sweeps.Cached(j.key)), j); trigger.At(time.Now()) < start {
		return start, nil
	}
	// An edit that moved the end may not have reached this replica, and a swept schedule is over for good.
	if current, err := s.Agenda.Fresh(ctx); err != nil || current.Item(j.ID) != j.Item {
		return 0, err
	}
	var wait trigger.Instant
	progress, err := s.Sweeps.Change(ctx, j.key, func(progress *queuev1.Sweep) (*queuev1.Sweep, error) {
		progress = j.resume(progress)
		if wait = s.startsAt(progress, j); trigger.At(time.Now()) < wait {
			return nil, nil
		}
		wait = 0
		return s.lease(progress), nil
	})
	if err != nil || wait != 0 {
		return wait, err
	}
	if err := s.Fleet.Sync(ctx); err != nil {
		return 0, err
	}
	for stage := progress.GetStage(); progress.GetStage() == stage; {
		if err := s.page(ctx, j, progress); err != nil {
			return 0, err
		}
		// The page's records are durable, so a crash from here on repeats at most this page.
		if _, err := s.Sweeps.Change(ctx, j.key, func(present *queuev1.Sweep) (*queuev1.Sweep, error) {
			if present.GetHolder() != progress.GetHolder() {
				return nil, errLeaseLost
			}
			return s.lease(progress), nil
		}); err != nil {
			return 0, err
		}
	}
	return s.startsAt(progress, j), nil
}

// resume is the stored progress, or a new one if that is nil or for an earlier change of target.
func (j job) resume(stored *queuev1.Sweep) *queuev1.Sweep {
	if stored == nil || stored.GetRetargetedMs() < int64(j.retargeted) {
		return &queuev1.Sweep{RetargetedMs: int64(j.retargeted)}
	}
	return stored
}

// startsAt is the time from which this replica may work on the sweep's present stage.
func (s *Sweeper) startsAt(progress *queuev1.Sweep, j job) (at trigger.Instant) {
	switch progress.GetStage() {
	case queuev1.Sweep_STAGE_DONE:
		return trigger.Never
	case queuev1.Sweep_STAGE_STRAGGLERS:
		at = j.End.Add(j.GetTimeout().AsDuration() + stragglerMargin)
	default:
		at = cmp.Or(j.retargeted, j.End).Add(settle)
	}
	if progress.GetHolder() != uint64(s.Waiting.Replica.ID) {
		at = max(at, trigger.Instant(progress.GetLeaseUntilMs()))
	}
	return at
}

func (s *Sweeper) lease(progress *queuev1.Sweep) *queuev1.Sweep {
	progress.Holder, progress.LeaseUntilMs = uint64(s.Waiting.Replica.ID), time.Now().Add(leaseTime).UnixMilli()
	return progress
}

// page closes the runs of the next page of nodes, and moves progress past it.
func (s *Sweeper) page(ctx context.Context, j job, progress *queuev1.Sweep) (err error) {
	first, seen := progress.GetStage() == queuev1.Sweep_STAGE_UNSPECIFIED, 0
	scan := waiting.Scan{Records: s.Fleet.After(progress.GetAfterNode()), Keep: j.MayConcern, Cursors: waiting.Cursors(j.Item)}
	if walkErr := s.Waiting.Walk(ctx, scan, func(id string, node *waiting.Node) bool {
		switch stop, owed := j.owed(node); {
		case !owed:
		case first && node.Online && stop.Cause != dispatch.LeftTarget:
			progress.Stragglers = true
		default:
			err = s.close(ctx, j.Item, node, stop)
		}
		seen, progress.AfterNode = seen+1, id
		return err == nil && seen < waiting.PageSize
	}); walkErr != nil || err != nil {
		return cmp.Or(walkErr, err)
	}
	if seen < waiting.PageSize {
		progress.AfterNode, progress.Stage = "", queuev1.Sweep_STAGE_DONE
		if first && progress.GetStragglers() {
			progress.Stage = queuev1.Sweep_STAGE_STRAGGLERS
		}
	}
	return s.Committer.Flush(ctx)
}

// owed is the run that the job is to close for a node.
func (j job) owed(node *waiting.Node) (dispatch.Stop, bool) {
	duty, cursor := node.Standing(j.Item)
	if duty.End() == trigger.Never || j.leavers && duty.Cause() != dispatch.LeftTarget || !node.Asked(j.Item) {
		return dispatch.Stop{}, false
	}
	run, owed := duty.Owed(cursor, duty.End())
	return dispatch.Stop{Run: run, Cause: duty.Cause()}, owed
}

func (s *Sweeper) close(ctx context.Context, item *agenda.Item, node *waiting.Node, stop dispatch.Stop) error {
	return s.Committer.Record(ctx, commit.Unanswered(item.Schedule, commit.NodeOf(node.Record), stop, trigger.At(time.Now())), nil, nil)
}
