package bus

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/btree"

	"github.com/muster/muster/internal/retry"
	"github.com/muster/muster/internal/stored"
)

// Mirror is a bucket with a sorted copy in memory that follows it. The copy's values are shared,
// so callers must not change them.
type Mirror[T any, M stored.Message[T]] struct {
	*Bucket[T, M]

	mu        sync.Mutex
	values    btree.Map[string, M]
	applied   uint64
	changed   chan struct{}
	observers []Observer[M]
}

// Observer is told of each change, in order, before Sync counts it as made. before is nil for a new
// key and after for a deleted one. It must be quick and must not call the mirror. An error ends Run.
type Observer[M any] func(key string, before, after M) error

// Observe passes what the copy has to the observer, and from then on each change.
func (m *Mirror[T, M]) Observe(observer Observer[M]) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.observers = append(m.observers, observer)
	m.values.Scan(func(key string, value M) bool {
		err = observer(key, nil, value)
		return err == nil
	})
	return err
}

// OpenMirror opens a bucket and loads it. The copy follows the bucket while Run runs.
func OpenMirror[T any, M stored.Message[T]](ctx context.Context, b *Bus, name string, format stored.Format[T, M]) (*Mirror[T, M], error) {
	bucket, err := OpenBucket(ctx, b, name, format)
	if err != nil {
		return nil, err
	}
	m := &Mirror[T, M]{Bucket: bucket, changed: make(chan struct{})}
	for loaded := false; !loaded; {
		if loaded, err = m.watch(ctx, true); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Run follows the bucket until ctx ends, or until it meets a value that this version cannot read.
func (m *Mirror[T, M]) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		if _, err := m.watch(ctx, false); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// watch applies changes until the watch breaks or, if untilLoaded, until it has caught up.
func (m *Mirror[T, M]) watch(ctx context.Context, untilLoaded bool) (loaded bool, err error) {
	// The library finds that a restarted server has lost the watch only by missing heartbeats.
	reconnected := m.bus.Conn.StatusChanged(nats.CONNECTED)
	defer m.bus.Conn.RemoveStatusListener(reconnected)

	var watcher jetstream.KeyWatcher
	if err := retry.Until(ctx, m.bus.log, "watch "+m.kv.Bucket(), func() (err error) {
		applied, _ := m.Revision()
		watcher, err = m.start(ctx, applied+1)
		return err
	}); err != nil {
		return false, err
	}
	defer drain(watcher)
	for {
		select {
		case entry, open := <-watcher.Updates():
			switch {
			case !open:
				return false, ctx.Err()
			case entry != nil:
				if err := m.apply(entry); err != nil {
					return false, err
				}
			case untilLoaded:
				return true, nil
			}
		case <-reconnected:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// start bounds the request for a watch without bounding the watch, which shares its context.
func (m *Mirror[T, M]) start(ctx context.Context, from uint64) (jetstream.KeyWatcher, error) {
	watchCtx, cancel := context.WithCancel(ctx)
	requestCtx, requested := context.WithTimeout(ctx, requestTimeout)
	defer requested()
	defer context.AfterFunc(requestCtx, cancel)()
	watcher, err := m.kv.WatchAll(watchCtx, jetstream.ResumeFromRevision(from))
	if err != nil {
		cancel()
		return nil, err
	}
	return cancellingWatcher{watcher, cancel}, nil
}

type cancellingWatcher struct {
	jetstream.KeyWatcher
	cancel context.CancelFunc
}

func (w cancellingWatcher) Stop() error {
	defer w.cancel()
	return w.KeyWatcher.Stop()
}

// drain stops a watcher and frees its goroutine, which may be blocked on sending an update.
func drain(watcher jetstream.KeyWatcher) {
	_ = watcher.Stop() // it fails only if the subscription is gone already
	for range watcher.Updates() {
		continue
	}
}

func (m *Mirror[T, M]) apply(entry jetstream.KeyValueEntry) error {
	var value M
	if entry.Operation() == jetstream.KeyValuePut {
		var err error
		if value, err = m.format.Decode(entry.Value()); err != nil {
			return fmt.Errorf("%s/%s: %w", m.kv.Bucket(), entry.Key(), err)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var before M
	if value == nil {
		before, _ = m.values.Delete(entry.Key())
	} else {
		before, _ = m.values.Set(entry.Key(), value)
	}
	for _, observer := range m.observers {
		if err := observer(entry.Key(), before, value); err != nil {
			return fmt.Errorf("%s/%s: %w", m.kv.Bucket(), entry.Key(), err)
		}
	}
	m.applied = entry.Revision()
	close(m.changed)
	m.changed = make(chan struct{})
	return nil
}

// Revision gives the copy's revision, and a channel that is closed when it has a later one.
func (m *Mirror[T, M]) Revision() (uint64, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.applied, m.changed
}

// Sync waits until the copy has every change that was made before the call.
func (m *Mirror[T, M]) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := m.bus.js.Stream(ctx, bucketStream(m.kv.Bucket()))
	if err != nil {
		return fmt.Errorf("read from %s in NATS: %w", m.kv.Bucket(), err)
	}
	for {
		applied, changed := m.Revision()
		if applied >= stream.CachedInfo().State.LastSeq {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("the copy of %s is behind NATS", m.kv.Bucket()), ctx.Err())
		}
	}
}

// Cached returns the copy's value of a key, or nil.
func (m *Mirror[T, M]) Cached(key string) M {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, _ := m.values.Get(key)
	return value
}

// Len is the number of keys in the copy.
func (m *Mirror[T, M]) Len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values.Len()
}

// After yields the keys after key in order, with their values as they were at the call.
func (m *Mirror[T, M]) After(key string) iter.Seq2[string, M] {
	m.mu.Lock()
	snapshot := m.values.Copy() // shares all that does not change
	m.mu.Unlock()
	return func(yield func(string, M) bool) { snapshot.Ascend(key+"\x00", yield) }
}
