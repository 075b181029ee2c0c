package tend

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	resultsv1 "github.com/muster/muster/gen/muster/results/v1"
	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/internal/wake"
	"github.com/muster/muster/internal/zones"
	"github.com/muster/muster/services/scheduler/internal/rollout"
	"github.com/muster/muster/services/scheduler/internal/spec"
)

// A rollout reaches no further node until it is looked at, so a late look only slows it.
const (
	shortestWait = 250 * time.Millisecond
	longestWait  = 30 * time.Second
	lookTimeout  = 5 * time.Minute
	// zoneSpan is how far apart the same wall time can be in two zones.
	zoneSpan = 26 * time.Hour
)

// roll looks at each rollout that is under way, again and again until ctx ends.
func (t *Tender) roll(ctx context.Context) {
	var mu sync.Mutex
	due, poked := map[ids.Schedule]time.Time{}, wake.New()
	t.Catalog.Watch(func(id ids.Schedule, s *catalog.Schedule) {
		if rolling(s) {
			mu.Lock()
			due[id] = time.Time{}
			mu.Unlock()
			poked.Send()
		}
	})
	for ctx.Err() == nil {
		mu.Lock()
		id, at := soonest(due)
		wait := time.Until(at)
		if wait <= 0 {
			delete(due, id)
		}
		mu.Unlock()
		if wait > 0 {
			select {
			case <-time.After(wait):
			case <-poked:
			case <-ctx.Done():
			}
		} else if s := t.Catalog.ByID(id); rolling(s) {
			again := time.Now().Add(t.look(ctx, s))
			mu.Lock()
			if _, changed := due[id]; !changed {
				due[id] = again
			}
			mu.Unlock()
		}
	}
}

func rolling(s *catalog.Schedule) bool {
	return s != nil && s.GetRolloutProgress().GetState() == schedulev1.RolloutProgress_STATE_ROLLING &&
		!s.GetPaused() && trigger.At(time.Now()) < s.End
}

func soonest(due map[ids.Schedule]time.Time) (first ids.Schedule, at time.Time) {
	at = time.Now().Add(time.Hour)
	for id, t := range due {
		if t.Before(at) {
			first, at = id, t
		}
	}
	return first, at
}

// look advances a rollout if it can, and returns how long to wait until the next look: longer for
// one that is quiet, or costly to look at.
func (t *Tender) look(ctx context.Context, s *catalog.Schedule) time.Duration {
	started := time.Now()
	evidence, err := t.gather(ctx, s)
	if err == nil {
		var stored *schedulev1.Schedule
		stored, err = t.change(ctx, s, func(next *schedulev1.Schedule, at trigger.Instant) error {
			// As when an edit mends it, since the next round may be far off, or never come.
			open := s.Rounds("").Open(at)
			if evidence.Spent && evidence.Answered == 0 && open != trigger.None && int64(open) < s.GetPast().GetResumedMs() {
				return spec.Request(0)(next, at)
			}
			rollout.Advance(next, evidence, at)
			return nil
		})
		if progress := stored.GetRolloutProgress(); err == nil && !proto.Equal(progress, s.GetRolloutProgress()) {
			t.Log.InfoContext(ctx, "rollout changed", "schedule", s.GetName(), "state", progress.GetState(),
				"stage", progress.GetStage()+1, "reason", progress.GetReason())
		}
	}
	if err != nil && ctx.Err() == nil {
		t.Log.Warn("cannot look at a rollout", "schedule", s.GetName(), "error", err)
		return 4 * shortestWait
	}
	quiet := trigger.At(started).Sub(max(evidence.LastAnswer, trigger.At(s.GetUpdateTime().AsTime())))
	return max(shortestWait, min(quiet/10, longestWait), 5*time.Since(started))
}

func (t *Tender) gather(ctx context.Context, s *catalog.Schedule) (rollout.Evidence, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	nodes, err := t.Nodes.CountRound(ctx, &nodev1.CountRoundRequest{Schedule: s.GetUid(), StagePercent: rollout.Percent(s.Schedule)})
	if err != nil {
		return rollout.Evidence{}, err
	}
	// A node may run the new statements for a round from before the rollout, by as much as its offset.
	progress := s.GetRolloutProgress()
	since := s.Rounds("").Latest(trigger.At(progress.GetStartTime().AsTime()).Add(-s.GetSplay().AsDuration() - s.GetTrigger().GetEvery().AsDuration()))
	if s.GetTrigger().GetZone() == zones.Node {
		since = since.Add(-zoneSpan)
	}
	// This is read first, or an answer between the two reads would look like a round spent in vain.
	// In a rollout of an edit, it would count the nodes that have not been reached.
	var round *resultsv1.SummarizeRunsResponse
	if s.GetPast().GetResumedMs() != 0 && len(progress.GetPreviousStatements()) == 0 && len(nodes.GetRoundTimes()) > 0 {
		if round, err = t.Results.SummarizeRuns(ctx, &resultsv1.SummarizeRunsRequest{Schedule: s.GetUid(), RoundTimes: nodes.GetRoundTimes()}); err != nil {
			return rollout.Evidence{}, err
		}
	}
	runs, err := t.Results.SummarizeRuns(ctx, &resultsv1.SummarizeRunsRequest{
		Schedule: s.GetUid(), SinceTime: timestamppb.New(max(since, 0).Time()), AnswersFromRevision: progress.GetRevision(),
	})
	return rollout.Evidence{
		Online: nodes.GetReachedOnline(), StageReach: nodes.GetStageReach(), Cancelled: round.GetCancelled(),
		Spent:    nodes.GetWaiting() == 0 && answered(round)+round.GetCancelled() >= max(1, nodes.GetReachedOnline()),
		Answered: answered(runs), Failed: failed(runs), LastAnswer: trigger.At(runs.GetLastReceiveTime().AsTime()),
		Error: runs.GetCommonError(), ErrorNode: runs.GetCommonErrorNode(),
	}, err
}

func failed(runs *resultsv1.SummarizeRunsResponse) int64 {
	return runs.GetError() + runs.GetTimeout() + runs.GetTooLarge()
}

func answered(runs *resultsv1.SummarizeRunsResponse) int64 {
	return runs.GetOk() + runs.GetEmpty() + failed(runs)
}
