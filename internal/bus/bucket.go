package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster/muster/internal/stored"
)

// maxConflicts bounds the tries of one change. Each conflict means that another writer got through.
const maxConflicts = 100

// maxKey is longer than any key. NATS closes the connection of a client whose subject is too long.
const maxKey = 512

const keepMarkers = 24 * time.Hour

// Bucket is a key-value bucket of messages of one format.
type Bucket[T any, M stored.Message[T]] struct {
	bus    *Bus
	kv     jetstream.KeyValue
	format stored.Format[T, M]
}

// OpenBucket opens a bucket, creating it on first use.
func OpenBucket[T any, M stored.Message[T]](ctx context.Context, b *Bus, name string, format stored.Format[T, M]) (*Bucket[T, M], error) {
	open := func(ctx context.Context) (jetstream.KeyValue, error) {
		stream, err := b.js.Stream(ctx, bucketStream(name))
		if err != nil {
			return nil, err
		}
		// Any replica answers a direct read, and may not have the latest write yet.
		if config := stream.CachedInfo().Config; config.AllowDirect {
			config.AllowDirect = false
			if _, err := b.js.UpdateStream(ctx, config); err != nil {
				return nil, err
			}
		}
		return b.js.KeyValue(ctx, name)
	}
	kv, err := ensure(ctx, b, "the bucket "+name, jetstream.ErrStreamNotFound, open, func(ctx context.Context) (jetstream.KeyValue, error) {
		if _, err := b.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, Replicas: b.replicas}); err != nil {
			return nil, err
		}
		return open(ctx)
	})
	return &Bucket[T, M]{b, kv, format}, err
}

func bucketStream(bucket string) string { return "KV_" + bucket }

// Get returns the value of a key, or nil.
func (b *Bucket[T, M]) Get(ctx context.Context, key string) (M, error) {
	value, _, err := b.get(ctx, key)
	return value, err
}

func (b *Bucket[T, M]) get(ctx context.Context, key string) (value M, revision uint64, err error) {
	if len(key) > maxKey {
		return nil, 0, nil
	}
	entry, err := ask(ctx, func(ctx context.Context) (jetstream.KeyValueEntry, error) { return b.kv.Get(ctx, key) })
	if errors.Is(err, jetstream.ErrKeyNotFound) || errors.Is(err, jetstream.ErrInvalidKey) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, fmt.Errorf("read from %s in NATS: %w", b.kv.Bucket(), err)
	}
	value, err = b.format.Decode(entry.Value())
	return value, entry.Revision(), err
}

// Change sets a key by compare-and-set, and returns the value that then stands. decide gets the
// present value, or nil, and returns the new one, or nil to leave it. It is called again if another
// writer came between.
func (b *Bucket[T, M]) Change(ctx context.Context, key string, decide func(present M) (M, error)) (M, error) {
	for range maxConflicts {
		present, revision, err := b.get(ctx, key)
		if err != nil {
			return nil, err
		}
		next, err := decide(present)
		if err != nil || next == nil {
			return present, err
		}
		data, err := b.format.Encode(next)
		if err != nil {
			return nil, err
		}
		_, err = ask(ctx, func(ctx context.Context) (uint64, error) {
			if revision == 0 {
				return b.kv.Create(ctx, key, data)
			}
			return b.kv.Update(ctx, key, data, revision)
		})
		if err == nil {
			return next, nil
		}
		if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) && !errors.Is(err, jetstream.ErrKeyExists) {
			return nil, fmt.Errorf("write to %s in NATS: %w", b.kv.Bucket(), err)
		}
	}
	return nil, fmt.Errorf("write to %s in NATS: too many writers at once", b.kv.Bucket())
}

// Ensure stores value unless the key has one, and returns the value that then stands.
func (b *Bucket[T, M]) Ensure(ctx context.Context, key string, value M) (M, error) {
	return b.Change(ctx, key, func(present M) (M, error) {
		if present != nil {
			return nil, nil
		}
		return value, nil
	})
}

// Delete removes keys.
func (b *Bucket[T, M]) Delete(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if _, err := ask(ctx, func(ctx context.Context) (any, error) { return nil, b.kv.Delete(ctx, key) }); err != nil {
			return fmt.Errorf("delete from %s in NATS: %w", b.kv.Bucket(), err)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	// Each deletion leaves a marker, which tells mirrors of it. Old ones go only after a new one
	// was written, since Sync waits for the bucket's last entry and so needs that to exist.
	return b.kv.PurgeDeletes(ctx, jetstream.DeleteMarkersOlderThan(keepMarkers))
}
