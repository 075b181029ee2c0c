package resource

import (
	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/internal/resource/strict"
)

const (
	settingsKind = "PrioritySettings"
	// settingsName stands in plans and exports. The document has none, since there is only one.
	settingsName = "fleet"
)

// PrioritySettings is the document of what holds for the whole fleet. A field that is left out has
// its default.
type PrioritySettings struct {
	Budget              *int64 `json:"budget,omitzero"`
	UntouchablePriority *int64 `json:"untouchablePriority,omitzero"`
	LiveQueryPriority   *int64 `json:"liveQueryPriority,omitzero"`
	MaxPreemptions      *int64 `json:"maxPreemptions,omitzero"`
}

// Ref implements Resource.
func (s *PrioritySettings) Ref() Ref { return Ref{settingsKind, settingsName} }

func (s *PrioritySettings) needs() []Ref { return nil }

func (s *PrioritySettings) check(at strict.Value) []error { return s.Check(at.Refuse) }

// Check finds the mistakes.
func (s *PrioritySettings) Check(refuse Refuse) []error {
	return faults(&priorityv1.Config{Settings: s.Message()}, refuse)
}

// Message is the settings as the API has them, with every field set.
func (s *PrioritySettings) Message() *priorityv1.Settings {
	return priorities.Complete(&priorityv1.Config{Settings: &priorityv1.Settings{
		Budget: s.Budget, UntouchablePriority: s.UntouchablePriority, LiveQueryPriority: s.LiveQueryPriority, MaxPreemptions: s.MaxPreemptions,
	}}).GetSettings()
}

func settingsOf(m *priorityv1.Settings) *PrioritySettings {
	return &PrioritySettings{new(m.GetBudget()), new(m.GetUntouchablePriority()), new(m.GetLiveQueryPriority()), new(m.GetMaxPreemptions())}
}

// Refuse makes the error about a field, as strict.Value.Refuse does.
type Refuse func(path, format string, args ...any) error

func faults(config *priorityv1.Config, refuse Refuse) (errs []error) {
	_, err := priorities.Compile(config)
	for _, fault := range priorities.Faults(err) {
		errs = append(errs, refuse(fault.Field, "%s", fault.Problem))
	}
	return errs
}
