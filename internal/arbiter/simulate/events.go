package simulate

import (
	"container/heap"

	"github.com/muster/muster/internal/trigger"
)

type event struct {
	at     trigger.Instant
	number int
	happen func()
}

// events is a heap by time, and then by the order in which they were added.
type events struct {
	list  []event
	added int
}

func (e *events) Len() int      { return len(e.list) }
func (e *events) Swap(i, j int) { e.list[i], e.list[j] = e.list[j], e.list[i] }
func (e *events) Push(x any)    { e.list = append(e.list, x.(event)) }

func (e *events) Less(i, j int) bool {
	a, b := &e.list[i], &e.list[j]
	return a.at < b.at || a.at == b.at && a.number < b.number
}

func (e *events) Pop() any {
	last := e.list[len(e.list)-1]
	e.list = e.list[:len(e.list)-1]
	return last
}

func (e *events) add(at trigger.Instant, happen func()) {
	e.added++
	heap.Push(e, event{at, e.added, happen})
}

func (e *events) next() trigger.Instant {
	if len(e.list) == 0 {
		return trigger.Never
	}
	return e.list[0].at
}

// play lets all happen that is due by now.
func (e *events) play(now trigger.Instant) {
	for e.next() <= now {
		heap.Pop(e).(event).happen()
	}
}
