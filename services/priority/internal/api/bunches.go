package api

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/paging"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/internal/trigger"
)

const maxHolders = 10

// queue is the bunches in order, of which the first active have runs.
type queue struct {
	bunches []*arbiter.Standing
	active  int
	running int64
}

func (p *Priorities) queue(ctx context.Context) (q queue, err error) {
	if err := p.Config.Sync(ctx); err != nil {
		return q, err
	}
	q.bunches, err = p.Leader.Bunches(ctx)
	for _, b := range q.bunches {
		if q.running += b.Counts.Executing(); b.Phase != arbiter.Idle {
			q.active++
		}
	}
	return q, err
}

func (q queue) show(i int) *priorityv1.Bunch {
	b := q.bunches[i]
	shown := &priorityv1.Bunch{
		Schedule: b.Name, ScheduleUid: b.Schedule.String(), User: b.User, Live: b.Live, Urgent: b.Urgent,
		State: priorityv1.Bunch_State(b.Phase), Priority: b.Priority,
		Running: b.Counts.Executing(), WaitingForBudget: b.Counts[arbiter.Waiting], WaitingForSlot: b.Counts[arbiter.Blocked],
		Queued: durationpb.New(b.Queued), Scheduled: durationpb.New(b.Scheduled), Ageing: b.Gain,
		Preemptions: b.Preemptions, PreemptedBy: b.PreemptedBy,
	}
	if i < q.active {
		shown.Place = int64(i) + 1
	}
	if b.Round != trigger.None {
		shown.RoundTime = timestamppb.New(b.Round.Time())
	}
	return shown
}

// ListBunches implements the API.
func (p *Priorities) ListBunches(ctx context.Context, req *priorityv1.ListBunchesRequest) (*priorityv1.ListBunchesResponse, error) {
	q, err := p.queue(ctx)
	if err != nil {
		return nil, err
	}
	page, next, err := paging.Page("bunches1", req, func(after string) iter.Seq2[string, *priorityv1.Bunch] {
		place, _ := strconv.Atoi(after) // the first page has none
		return func(yield func(string, *priorityv1.Bunch) bool) {
			for i := max(place, 0); i < q.active; i++ {
				if !yield(strconv.Itoa(i+1), q.show(i)) {
					return
				}
			}
		}
	})
	return &priorityv1.ListBunchesResponse{Bunches: page, NextPageToken: next, Budget: p.Config.Policy().Budget, Running: q.running}, err
}

// ExplainPriority implements the API.
func (p *Priorities) ExplainPriority(ctx context.Context, req *priorityv1.ExplainPriorityRequest) (*priorityv1.ExplainPriorityResponse, error) {
	schedule, err := p.Catalog.Find(ctx, req.GetSchedule())
	if err != nil {
		return nil, err
	}
	q, err := p.queue(ctx)
	if err != nil {
		return nil, err
	}
	moment := p.Config.Policy().At(trigger.At(time.Now()))
	q.bunches = append(q.bunches, &arbiter.Standing{Bunch: arbiter.Bunch{Demand: arbiter.Demand{
		Key: arbiter.Key{Schedule: schedule.ID, Round: trigger.None}, Who: priorities.WhoOf(schedule),
	}}})
	i := slices.IndexFunc(q.bunches, func(b *arbiter.Standing) bool { return b.Schedule == schedule.ID })
	b := q.bunches[i]
	b.Priority = moment.Priority(&b.Who, b.Gain)
	response := &priorityv1.ExplainPriorityResponse{
		Bunch: q.show(i), Group: moment.Member(b.User).Name, Untouchable: b.Priority >= moment.Untouchable, Budget: moment.Budget, Running: q.running,
	}
	for _, term := range moment.Explain(&b.Who, b.Age) {
		response.Terms = append(response.Terms, &priorityv1.Term{Reason: term.Reason, Change: term.Change, Total: term.Total})
	}
	if next := moment.NextRaise(&b.Who, b.Age, b.Phase); next != arbiter.Forever {
		response.NextRaise = durationpb.New(next)
	}
	if b.Phase == arbiter.Queued {
		response.Holders = q.holders(i)
	}
	return response, nil
}

// holders are the other bunches that have the most runs executing.
func (q queue) holders(own int) (holders []*priorityv1.Bunch) {
	var indexes []int
	for i, b := range q.bunches {
		if i != own && b.Counts.Executing() > 0 {
			indexes = append(indexes, i)
		}
	}
	slices.SortStableFunc(indexes, func(a, b int) int {
		return cmp.Compare(q.bunches[b].Counts.Executing(), q.bunches[a].Counts.Executing())
	})
	for _, i := range indexes[:min(len(indexes), maxHolders)] {
		holders = append(holders, q.show(i))
	}
	return holders
}
