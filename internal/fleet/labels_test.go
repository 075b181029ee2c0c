package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/testserver"
)

func TestTheIndexFollowsChangesOfLabels(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	f, err := Open(ctx, testserver.Bus(t))
	if err != nil {
		t.Fatal(err)
	}
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() { _ = f.Run(ctx) }) // Sync fails if it does
	r := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		node := &nodev1.Node{Id: ids.Node(1 + r.IntN(40)).String(), Labels: map[string]string{"all": "", "site": fmt.Sprint(r.IntN(5))}}
		if _, err := f.Change(ctx, node.GetId(), func(*nodev1.Node) (*nodev1.Node, error) { return node, nil }); err != nil {
			t.Fatal(err)
		}
	}
	if err := f.Sync(ctx); err != nil {
		t.Fatal(err)
	}
	for site := range 6 {
		after := []string{"", ids.Node(20).String()}[site%2]
		var got, want []string
		for id := range f.Having(map[string]string{"all": "", "site": fmt.Sprint(site)}, after) {
			got = append(got, id)
		}
		for id, node := range f.After(after) {
			if node.GetLabels()["site"] == fmt.Sprint(site) {
				want = append(want, id)
			}
		}
		if !slices.Equal(got, want) || (len(want) == 0) != (site == 5) {
			t.Errorf("site %d after %q: got %v, want %v", site, after, got, want)
		}
	}
}
