package agenda

import (
	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/internal/timing"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/services/queue/internal/dispatch"
)

// Item is an open schedule.
type Item struct {
	*catalog.Schedule
	terms             dispatch.Schedule
	catalog           *catalog.Catalog
	present, previous edition
}

// edition is a revision's statements as a task has them.
type edition struct {
	revision   int64
	statements []string
	gates      map[uint32]*agentv1.Gate
}

func newItem(s *catalog.Schedule, c *catalog.Catalog) *Item {
	past, progress := s.GetPast(), s.GetRolloutProgress()
	item := &Item{
		Schedule: s,
		catalog:  c,
		present:  newEdition(s.GetRevision(), s.GetStatements()),
		previous: newEdition(progress.GetPreviousRevision(), progress.GetPreviousStatements()),
		terms: dispatch.Schedule{
			ID:       s.ID,
			Timeout:  s.GetTimeout().AsDuration(),
			Interval: s.GetTrigger().GetEvery().AsDuration(),
			Retimed:  trigger.Instant(past.GetRetimedMs()),
			Paused:   trigger.Instant(past.GetPausedMs()),
			Resumed:  trigger.Instant(past.GetResumedMs()),
			Deleted:  s.Cancelled,
			Who:      priorities.WhoOf(s),
			CatchUp:  dispatch.Keep,
		},
	}
	if catalog.Stopped(s.Schedule) {
		item.terms.Resumed = trigger.Never
	}
	switch timing.CatchUp(s.Schedule) {
	case schedulev1.CatchUp_CATCH_UP_SHIFT:
		item.terms.CatchUp = dispatch.Shift
	case schedulev1.CatchUp_CATCH_UP_SKIP:
		item.terms.CatchUp = dispatch.Skip
	default:
	}
	return item
}

func newEdition(revision int64, statements []*schedulev1.Statement) edition {
	e := edition{revision: revision, statements: make([]string, len(statements)), gates: map[uint32]*agentv1.Gate{}}
	for i, statement := range statements {
		if len(statement.GetDiscovery()) == 0 {
			e.statements[i] = statement.GetSql()
		} else {
			e.statements[i] = `SELECT * FROM "this agent is too old for discovery queries: upgrade it"`
			e.gates[uint32(i)] = &agentv1.Gate{Discovery: statement.GetDiscovery(), Sql: statement.GetSql()}
		}
	}
	return e
}

// Reached tells whether the latest rollout has reached a node, and when.
func (i *Item) Reached(node ids.Node) (trigger.Instant, bool) {
	progress := i.GetRolloutProgress()
	if progress == nil {
		return 0, true
	}
	rank := i.Rank(node)
	for _, step := range progress.GetSteps() {
		if rank < step.GetReach() {
			return trigger.Instant(step.GetSinceMs()), true
		}
	}
	return 0, false
}

// Task is what a node is to execute, without the run's name, and the revision that this is from.
func (i *Item) Task(node ids.Node) (*agentv1.Task, int64) {
	e := &i.present
	if len(i.previous.statements) > 0 {
		if _, reached := i.Reached(node); !reached || catalog.Halted(i.Schedule.Schedule) {
			e = &i.previous
		}
	}
	return &agentv1.Task{ScheduleName: i.GetName(), TimeoutMs: i.terms.Timeout.Milliseconds(), Statements: e.statements, Gates: e.gates}, e.revision
}

// Sources are the schedules whose rows decide who is, or lately was, in the target.
func (i *Item) Sources() (sources []ids.Schedule) {
	for _, aim := range i.Aims {
		for _, name := range aim.Schedules() {
			if s := i.catalog.Named(name); s != nil {
				sources = append(sources, s.ID)
			}
		}
	}
	return sources
}
