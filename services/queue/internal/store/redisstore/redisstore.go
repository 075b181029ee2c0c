// Package redisstore keeps the queue's state in Redis, as one small hash for each node.
package redisstore

import (
	"context"
	_ "embed"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/redisconn"
	"github.com/muster/muster/services/queue/internal/store"
)

var (
	//go:embed claim.lua
	claimSource string
	//go:embed save.lua
	saveSource string
)

// Store is a store.Store.
type Store struct {
	client      redis.UniversalClient
	claim, save *redis.Script
}

// Open takes the URL of a single server, Sentinel or Cluster, and connects on first use. ca is a PEM
// file, or "" for the system's CAs.
func Open(url, ca string) (*Store, error) {
	client, err := redisconn.Open(url, ca)
	return &Store{client, redis.NewScript(claimSource), redis.NewScript(saveSource)}, err
}

// inGroups calls run with the indexes of the items that one script call can take: all of them, or
// on Redis Cluster those of each hash tag, at the same time.
func (s *Store) inGroups(count int, node func(int) ids.Node, run func(indexes []int) error) error {
	_, cluster := s.client.(*redis.ClusterClient)
	var groups [shards][]int
	for i := range count {
		group := uint64(0)
		if cluster {
			group = shard(node(i))
		}
		groups[group] = append(groups[group], i)
	}
	var calls errgroup.Group
	for _, indexes := range groups {
		if len(indexes) > 0 {
			calls.Go(func() error { return run(indexes) })
		}
	}
	return calls.Wait()
}

// Close implements store.Store.
func (s *Store) Close() error { return s.client.Close() }

// Claim implements store.Store.
func (s *Store) Claim(ctx context.Context, claims []store.Claim) ([]store.Fields, error) {
	before := make([]store.Fields, len(claims))
	return before, s.inGroups(len(claims), func(i int) ids.Node { return claims[i].Node }, func(indexes []int) error {
		keys, args := make([]string, len(indexes)), []any{fenceField, pack(store.SessionField)}
		for n, i := range indexes {
			keys[n], args = nodeKey(claims[i].Node), append(args, pack(claims[i].Fence), claims[i].Session)
		}
		hashes, err := s.claim.Run(ctx, s.client, keys, args...).Slice()
		for n, hash := range hashes {
			fields := store.Fields{}
			for pairs := hash.([]any); len(pairs) > 0; pairs = pairs[2:] {
				if field, ok := unpack[store.Field](pairs[0].(string)); ok {
					fields[field] = []byte(pairs[1].(string))
				}
			}
			before[indexes[n]] = fields
		}
		return err
	})
}

// Save implements store.Store.
func (s *Store) Save(ctx context.Context, writes []store.Write) ([]bool, error) {
	applied := make([]bool, len(writes))
	return applied, s.inGroups(len(writes), func(i int) ids.Node { return writes[i].Node }, func(indexes []int) error {
		keys, args := make([]string, len(indexes)), append(make([]any, 0, 1+3*len(indexes)), fenceField)
		for n, i := range indexes {
			w := &writes[i]
			keys[n], applied[i], args = nodeKey(w.Node), true, append(args, pack(w.Fence), pack(w.Field), w.Value)
		}
		fenced, err := s.save.Run(ctx, s.client, keys, args...).Int64Slice()
		for _, number := range fenced {
			applied[indexes[number-1]] = false
		}
		return err
	})
}

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, nodes []ids.Node, fields ...store.Field) ([]store.Fields, error) {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = pack(field)
	}
	pipe, replies := s.client.Pipeline(), make([]*redis.SliceCmd, len(nodes))
	for i, node := range nodes {
		replies[i] = pipe.HMGet(ctx, nodeKey(node), names...)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	found := make([]store.Fields, len(nodes))
	for i, reply := range replies {
		found[i] = store.Fields{}
		for j, value := range reply.Val() {
			if text, ok := value.(string); ok {
				found[i][fields[j]] = []byte(text)
			}
		}
	}
	return found, nil
}

// SetReplica implements store.Store.
func (s *Store) SetReplica(ctx context.Context, id store.ReplicaID, lease []byte) (bool, error) {
	added, err := s.client.HSet(ctx, replicasKey, pack(id), lease).Result()
	return added == 0, err
}

// Replicas implements store.Store.
func (s *Store) Replicas(ctx context.Context) (map[store.ReplicaID][]byte, error) {
	hash, err := s.client.HGetAll(ctx, replicasKey).Result()
	leases := map[store.ReplicaID][]byte{}
	for name, lease := range hash {
		if id, ok := unpack[store.ReplicaID](name); ok {
			leases[id] = []byte(lease)
		}
	}
	return leases, err
}

// DeleteReplica implements store.Store.
func (s *Store) DeleteReplica(ctx context.Context, id store.ReplicaID) error {
	return s.client.HDel(ctx, replicasKey, pack(id)).Err()
}
