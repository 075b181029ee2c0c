package resource

import (
	"context"
	"reflect"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/priorities"
)

func listSettings(ctx context.Context, conn connection) ([]*stored, error) {
	found, err := priorityv1.NewPriorityServiceClient(conn).GetSettings(ctx, new(priorityv1.GetSettingsRequest))
	if err != nil {
		return nil, err
	}
	settings := settingsOf(found.GetSettings())
	initial := reflect.DeepEqual(settings, settingsOf(priorities.Complete(nil).GetSettings()))
	return []*stored{{Resource: settings, initial: initial, message: found.GetSettings()}}, nil
}

func (s *PrioritySettings) join(call *priorityv1.ApplyConfigRequest, old *stored, _ string) outcome {
	m := s.Message()
	after := settingsOf(m)
	if reflect.DeepEqual(after, old.Resource) {
		return outcome{after: after}
	}
	call.Settings, m.Etag = m, old.message.(*priorityv1.Settings).GetEtag()
	return outcome{after: after, changed: true}
}

func listGroups(ctx context.Context, conn connection) (all []*stored, _ error) {
	for token := ""; ; {
		page, err := priorityv1.NewPriorityServiceClient(conn).ListGroups(ctx, &priorityv1.ListGroupsRequest{PageToken: token})
		if err != nil {
			return nil, err
		}
		for _, m := range page.GetGroups() {
			g := GroupOf(m)
			all = append(all, &stored{Resource: g, managedBy: m.GetManagedBy(), initial: g.isInitial() && m.GetManagedBy() == "", message: m})
		}
		if token = page.GetNextPageToken(); token == "" {
			return all, nil
		}
	}
}

func (g *Group) isInitial() bool {
	return g.Name == priorities.DefaultGroup && reflect.DeepEqual(g, GroupOf(priorities.Complete(nil).GetGroups()[0]))
}

func (g *Group) join(call *priorityv1.ApplyConfigRequest, old *stored, managedBy string) outcome {
	m := g.Message()
	after := GroupOf(m)
	if old != nil {
		if reflect.DeepEqual(after, old.Resource) {
			return outcome{after: after}
		}
		// The first change to the default group counts as creating it, so that --prune can undo that.
		if m.Etag = old.message.(*priorityv1.Group).GetEtag(); !old.initial {
			managedBy = old.managedBy
		}
	}
	if call.Groups = append(call.Groups, m); !after.isInitial() {
		m.ManagedBy = managedBy
	}
	return outcome{after: after, changed: true}
}
