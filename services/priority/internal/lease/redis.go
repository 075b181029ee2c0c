package lease

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/muster/muster/internal/redisconn"
)

// The keys share a hash tag, so that one script can have both on Redis Cluster.
const (
	leaseKey    = "muster:1:{priority}:leader"
	snapshotKey = "muster:1:{priority}:snapshot"
)

//go:embed hold.lua
var holdSource string

type redisStore struct {
	redis.UniversalClient
	hold *redis.Script
}

// OpenRedis is the store of any number of replicas.
func OpenRedis(url, ca string) (Store, error) {
	client, err := redisconn.Open(url, ca)
	return redisStore{client, redis.NewScript(holdSource)}, err
}

func (s redisStore) Hold(ctx context.Context, holder string, ttl time.Duration, snapshot []byte) (Hold, error) {
	hold, err := s.hold.Run(ctx, s, []string{leaseKey, snapshotKey}, holder, ttl.Milliseconds(), snapshot).Int()
	return Hold(hold), err
}

func (s redisStore) Load(ctx context.Context) ([]byte, error) {
	snapshot, err := s.Get(ctx, snapshotKey).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	return snapshot, err
}
