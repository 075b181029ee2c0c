package lease

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/muster/muster/internal/disk"
)

// file keeps the lease in memory, since the lock on its folder keeps other processes out.
type file struct {
	path string

	mu     sync.Mutex
	holder string
	until  time.Time
}

// NewFile is the store of a single replica.
func NewFile(path string) Store { return &file{path: path} }

func (f *file) Hold(_ context.Context, holder string, ttl time.Duration, snapshot []byte) (Hold, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := time.Now().Before(f.until)
	if held && f.holder != holder {
		return Denied, nil
	}
	if f.holder, f.until = holder, time.Now().Add(ttl); !held {
		return Taken, nil
	}
	if snapshot == nil {
		return Kept, nil
	}
	return Kept, disk.WriteFile(f.path, snapshot)
}

func (f *file) Load(context.Context) ([]byte, error) {
	snapshot, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return snapshot, err
}

func (f *file) Close() error { return nil }
