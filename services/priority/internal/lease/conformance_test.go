package lease

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster/muster/internal/testserver"
)

func TestOnlyAnUnbrokenLeaseWritesTheSnapshot(t *testing.T) {
	for name, url := range map[string]func(testing.TB) string{"file": nil, "redis": testserver.Redis, "cluster": testserver.RedisCluster} {
		t.Run(name, func(t *testing.T) {
			store := NewFile(filepath.Join(t.TempDir(), "snapshot"))
			if url != nil {
				var err error
				if store, err = OpenRedis(url(t), ""); err != nil {
					t.Fatal(err)
				}
			}
			defer store.Close()
			hold := func(holder string, ttl time.Duration, snapshot []byte, want Hold, stands string) error {
				got, err := store.Hold(t.Context(), holder, ttl, snapshot)
				loaded, loadErr := store.Load(t.Context())
				if got != want || err != nil || loadErr != nil || string(loaded) != stands {
					return fmt.Errorf("%s with %q: got %d and %q want %d and %q: %w", holder, snapshot, got, loaded, want, stands, errors.Join(err, loadErr))
				}
				return nil
			}
			for _, err := range []error{
				hold("a", time.Hour, []byte("0"), Taken, ""),
				hold("a", time.Hour, []byte("1"), Kept, "1"),
				hold("a", time.Hour, nil, Kept, "1"),
				hold("b", time.Hour, []byte("2"), Denied, "1"),
				hold("b", 0, nil, Denied, "1"),
				hold("a", 0, []byte("3"), Kept, "3"),
				hold("b", time.Millisecond, nil, Taken, "3"),
			} {
				if err != nil {
					t.Fatal(err)
				}
			}
			testserver.Eventually(t, func() error { return hold("a", time.Hour, []byte("4"), Taken, "3") })
			if err := hold("b", time.Hour, []byte("5"), Denied, "3"); err != nil {
				t.Error(err)
			}
		})
	}
}
