// Package rollout decides when new statements go to more nodes, and when to no more. It reads no
// clock and calls nothing.
package rollout

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/trigger"
)

const (
	// patience is how long past its timeout and splay a stage waits for nodes that do not answer.
	patience = 30 * time.Second
	// maxSteps bounds how often stages are widened because their nodes have all gone.
	maxSteps = 64
)

// Begin is a rollout that has reached no node yet.
func Begin(revision int64, at trigger.Instant) *schedulev1.RolloutProgress {
	return &schedulev1.RolloutProgress{State: schedulev1.RolloutProgress_STATE_ROLLING, Revision: revision, StartTime: timestamppb.New(at.Time())}
}

// Active reports whether a rollout, which may be nil, is under way or halted.
func Active(p *schedulev1.RolloutProgress) bool {
	return p != nil && p.GetState() != schedulev1.RolloutProgress_STATE_COMPLETE
}

// Resume lets a halted rollout go on, whatever has failed so far.
func Resume(p *schedulev1.RolloutProgress) {
	p.State, p.Reason, p.Resumed = schedulev1.RolloutProgress_STATE_ROLLING, "", true
}

// Finish gives the statements to every node.
func Finish(p *schedulev1.RolloutProgress, at trigger.Instant) {
	// A new schedule's steps tell since when each node has had it. An edit's no longer matter.
	if len(p.GetPreviousStatements()) > 0 {
		p.Steps, p.PreviousStatements, p.PreviousRevision, at = nil, nil, 0, 0
	}
	if lastStep(p).GetReach() < catalog.FullReach {
		widen(p, catalog.FullReach, at)
	}
	p.State, p.Reason = schedulev1.RolloutProgress_STATE_COMPLETE, ""
}

func lastStep(p *schedulev1.RolloutProgress) *schedulev1.RolloutProgress_Step {
	if len(p.GetSteps()) == 0 {
		return nil
	}
	return p.GetSteps()[len(p.GetSteps())-1]
}

func widen(p *schedulev1.RolloutProgress, reach uint64, at trigger.Instant) {
	step := &schedulev1.RolloutProgress_Step{SinceMs: int64(at), Reach: max(reach, lastStep(p).GetReach()), Stage: p.GetStage()}
	if len(p.GetSteps()) == maxSteps {
		p.Steps = p.Steps[:maxSteps-1]
	}
	p.Steps = append(p.Steps, step)
}

// Percent is the size of a schedule's present stage.
func Percent(s *schedulev1.Schedule) float64 {
	return s.GetRollout().GetStages()[s.GetRolloutProgress().GetStage()]
}

// Evidence is what is known of the nodes.
type Evidence struct {
	// Online is how many of the nodes that were reached are connected.
	Online int64
	// StageReach takes in the stage's share of the connected nodes, or is 0 if there are none.
	StageReach uint64
	// Answered and Failed count each node's first run of the new statements.
	Answered, Failed int64
	// Cancelled are the nodes that a pause or a halt has left with no run until the next round.
	Cancelled  int64
	LastAnswer trigger.Instant
	// Spent is set if, after a resume, the nodes that were reached are through with the round.
	Spent bool
	// Error is the most common cause of failure, and ErrorNode a node that had it.
	Error, ErrorNode string
}

// Advance moves a schedule's rolling rollout on by at most one step.
func Advance(s *schedulev1.Schedule, e Evidence, now trigger.Instant) {
	p, step := s.GetRolloutProgress(), lastStep(s.GetRolloutProgress())
	if p.GetResumed() {
		p.AcceptedRuns, p.AcceptedFailures, p.Resumed = e.Answered, e.Failed, false
	}
	if Percent(s) == 100 {
		e.StageReach = catalog.FullReach
	}
	opened := step != nil && step.GetStage() == p.GetStage()
	waited := e.LastAnswer >= trigger.Instant(step.GetSinceMs()) && (e.Answered+e.Cancelled >= e.Online ||
		now.Sub(e.LastAnswer) > s.GetTimeout().AsDuration()+s.GetSplay().AsDuration()+patience)
	through := opened && e.Answered > 0 && (e.Answered >= e.Online || waited)

	// Until the stage is through, the runs still to come count as good ones.
	failed, of := e.Failed-p.GetAcceptedFailures(), e.Answered-p.GetAcceptedRuns()
	if !through {
		of = max(of, e.Online-p.GetAcceptedRuns())
	}
	switch limit := s.GetRollout().GetHaltPercent(); {
	case failed > 0 && float64(failed)*100 >= limit*float64(of):
		p.State = schedulev1.RolloutProgress_STATE_HALTED
		p.Reason = fmt.Sprintf("%d of %d nodes failed at the stage of %v%%, and it halts at %v%%; on %s: %.500s",
			failed, of, Percent(s), limit, e.ErrorNode, e.Error)
	case through && Percent(s) == 100:
		Finish(p, now)
	case through:
		p.Stage++
	case e.StageReach != 0 && (!opened || e.StageReach > step.GetReach() && (e.Online == 0 || Percent(s) == 100)):
		widen(p, e.StageReach, now)
	}
}
