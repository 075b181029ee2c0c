// Package priority keeps the groups and their policies, ages the bunches and shares the fleet's
// budget among the queue's replicas.
package priority

import (
	"context"
	"log/slog"
	"path/filepath"

	"google.golang.org/grpc"

	arbiterv1 "github.com/muster/muster/gen/muster/arbiter/v1"
	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/health"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/services/priority/internal/api"
	"github.com/muster/muster/services/priority/internal/lead"
	"github.com/muster/muster/services/priority/internal/lease"
)

// Config is what the service needs.
type Config struct {
	API        grpc.ServiceRegistrar
	Catalog    *catalog.Catalog
	Priorities *priorities.Published
	// Redis is a URL. If it is empty the state goes into Dir, which no other process may be using.
	Redis, RedisCA string
	Dir            string
	Health         health.Add
	Log            *slog.Logger
}

// Service is a replica, which leads or stands by.
type Service struct{ leader *lead.Leader }

// Open registers the APIs. The caller closes the service.
func Open(ctx context.Context, config Config) (_ *Service, err error) {
	leader := &lead.Leader{Store: lease.NewFile(filepath.Join(config.Dir, "snapshot")), Policy: config.Priorities.Policy, Log: config.Log}
	if config.Redis != "" {
		if leader.Store, err = lease.OpenRedis(config.Redis, config.RedisCA); err != nil {
			return nil, err
		}
	}
	leader.Observe(ctx, config.Health)
	arbiterv1.RegisterArbiterServiceServer(config.API, leader)
	priorityv1.RegisterPriorityServiceServer(config.API, &api.Priorities{Config: config.Priorities, Catalog: config.Catalog, Leader: leader, Log: config.Log})
	return &Service{leader}, nil
}

// Run leads whenever it can, until ctx ends.
func (s *Service) Run(ctx context.Context) error { return s.leader.Run(ctx) }

// Close closes the store.
func (s *Service) Close() error { return s.leader.Close() }
