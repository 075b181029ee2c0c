package tend

import (
	"cmp"
	"context"
	"sync"
	"testing"
	"time"

	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/bus"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/testserver"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/services/scheduler/internal/spec"
)

// follow opens a catalog that follows the bucket until the test ends.
func follow(t *testing.T, b *bus.Bus) *catalog.Catalog {
	c, err := catalog.Open(t.Context(), b)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var following sync.WaitGroup
	following.Go(func() {
		if err := c.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() { stop(); following.Wait() })
	return c
}

func TestOnlyOldLiveQueriesLeaveTheCatalog(t *testing.T) {
	ctx, b, now := t.Context(), testserver.Bus(t), time.Now()
	c, statements := follow(t, b), []*schedulev1.Statement{{Sql: "SELECT 1"}}
	for id, age := range map[ids.Schedule]time.Duration{1: 8 * 24 * time.Hour, 2: 6 * 24 * time.Hour, 3: 99 * 24 * time.Hour} {
		s, err := spec.NewQuery(&schedulev1.CreateQueryRequest{Statements: statements}, id, "ana", trigger.At(now.Add(-age)))
		key := catalog.QueryKey(id.String())
		if id == 3 {
			s.Live, s.Name, key = nil, "zz", catalog.NameKey("zz")
		}
		if _, stored := c.Ensure(ctx, key, s); err != nil || stored != nil {
			t.Fatal(err, stored)
		}
	}
	if err := cmp.Or(c.Sync(ctx), (&Tender{Catalog: c}).Prune(ctx, now)); err != nil {
		t.Fatal(err)
	}
	// The bucket's last entry is now a deletion, which a replica that starts later must catch up with too.
	for _, c := range []*catalog.Catalog{c, follow(t, b)} {
		if err := c.Sync(ctx); err != nil || c.ByID(1) != nil || c.ByID(2) == nil || c.ByID(3) == nil {
			t.Errorf("got %v; the catalog has %v, %v and %v", err, c.ByID(1), c.ByID(2), c.ByID(3))
		}
	}
}
