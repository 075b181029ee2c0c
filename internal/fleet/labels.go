package fleet

import (
	"hash/maphash"
	"iter"
	"maps"

	"github.com/tidwall/btree"

	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	"github.com/muster/muster/internal/ids"
)

// labelIndex has the nodes of each label. It goes by hashes, to stay small in a large fleet, so it
// may give a node too many.
type labelIndex struct {
	seed    maphash.Seed
	entries *btree.BTreeG[labelled]
	counts  map[uint64]int
}

type labelled struct {
	label uint64
	node  ids.Node
}

func newLabelIndex() labelIndex {
	less := func(a, b labelled) bool { return a.label < b.label || a.label == b.label && a.node < b.node }
	return labelIndex{maphash.MakeSeed(), btree.NewBTreeGOptions(less, btree.Options{NoLocks: true}), map[uint64]int{}}
}

func (x labelIndex) hash(key, value string) uint64 {
	return maphash.Comparable(x.seed, [2]string{key, value})
}

func (x labelIndex) replace(node ids.Node, before, after map[string]string) {
	if maps.Equal(before, after) {
		return
	}
	for key, value := range before {
		label := x.hash(key, value)
		x.entries.Delete(labelled{label, node})
		if x.counts[label]--; x.counts[label] == 0 {
			delete(x.counts, label)
		}
	}
	for key, value := range after {
		label := x.hash(key, value)
		x.entries.Set(labelled{label, node})
		x.counts[label]++
	}
}

// Having is After, but may leave out nodes that lack any of these labels. So its work follows the
// rarest of them, and not the size of the fleet.
func (f *Fleet) Having(labels map[string]string, after string) iter.Seq2[string, *nodev1.Node] {
	f.mu.Lock()
	rarest, fewest := uint64(0), f.byName.Len()/2
	var entries *btree.BTreeG[labelled]
	for key, value := range labels {
		if label := f.byLabel.hash(key, value); f.byLabel.counts[label] <= fewest {
			rarest, fewest, entries = label, f.byLabel.counts[label], f.byLabel.entries.Copy()
		}
	}
	f.mu.Unlock()
	if entries == nil {
		return f.After(after)
	}
	last, _ := ids.Parse[ids.Node](after)
	return func(yield func(string, *nodev1.Node) bool) {
		entries.Ascend(labelled{rarest, last + 1}, func(entry labelled) bool {
			id := entry.node.String()
			return entry.label == rarest && yield(id, f.Cached(id))
		})
	}
}
