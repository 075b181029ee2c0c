// Package priorities is the published groups and settings. Only the priority service writes them.
package priorities

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/bus"
	"github.com/muster/muster/internal/stored"
)

const (
	// Key is where the config stands in its bucket.
	Key = "config"
	// DefaultGroup has every user who is in no other.
	DefaultGroup = "default"
	// defaultLive is also how far the default group ages, so that live queries starve no schedule.
	defaultLive = 1000
)

// Format is the stored form of the config.
var Format = stored.NewFormat[priorityv1.Config]("priority config")

// Complete is a copy of a config, which may be nil, with its defaults filled in and its groups sorted.
func Complete(config *priorityv1.Config) *priorityv1.Config {
	complete := withDefaults(config)
	slices.SortStableFunc(complete.Groups, func(a, b *priorityv1.Group) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return complete
}

func withDefaults(config *priorityv1.Config) *priorityv1.Config {
	complete := &priorityv1.Config{Settings: &priorityv1.Settings{
		Budget: new(int64(1_000_000)), UntouchablePriority: new(int64(1_000_000)),
		LiveQueryPriority: new(int64(defaultLive)), MaxPreemptions: new(int64(3)),
	}}
	proto.Merge(complete, config)
	if Find(complete, DefaultGroup) < 0 {
		complete.Groups = append(complete.Groups, &priorityv1.Group{Name: DefaultGroup, Policies: []*priorityv1.Policy{{
			Kind: &priorityv1.Policy_Standard{Standard: &priorityv1.StandardPolicy{
				PriorityLimit: new(int64(defaultLive)), QueuedIncrement: defaultLive, QueuedIncrementInterval: durationpb.New(10 * time.Minute),
			}},
		}}})
	}
	return complete
}

// Find is the index of a group, or -1.
func Find(config *priorityv1.Config, name string) int {
	return slices.IndexFunc(config.GetGroups(), func(g *priorityv1.Group) bool { return g.GetName() == name })
}

// Published is a compiled copy of the config that follows the bucket while Run runs.
type Published struct {
	*bus.Mirror[priorityv1.Config, *priorityv1.Config]
	policy atomic.Pointer[arbiter.Policy]
}

// Open loads the config.
func Open(ctx context.Context, b *bus.Bus) (*Published, error) {
	mirror, err := bus.OpenMirror(ctx, b, "priority", Format)
	if err != nil {
		return nil, err
	}
	p := &Published{Mirror: mirror}
	take := func(_ string, _, config *priorityv1.Config) error {
		policy, err := Compile(config)
		if err == nil {
			p.policy.Store(policy)
		}
		return err
	}
	return p, cmp.Or(take(Key, nil, nil), mirror.Observe(take))
}

// Policy never waits.
func (p *Published) Policy() *arbiter.Policy { return p.policy.Load() }
