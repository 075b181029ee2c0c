package arbiter

import "math"

// lowest is below every priority.
const lowest = math.MinInt64

// claim is some runs of one priority, and what allot decides for them.
type claim struct {
	priority int64
	// Only running may be preempted. Runs that are leaving are in none of these: their room counts
	// as free, so that nothing more is preempted for it.
	waiting, running, pinned int64

	// promised of waiting have room now, or will once the preempted have left.
	promised int64
	// preempt of running are to stop, for the claim at the index by, or else to reclaim.
	preempt int64
	by      int
}

func claimOf(priority int64, c *Counts) claim {
	return claim{priority: priority, waiting: c[Waiting], running: c[Running], pinned: c[Pinned]}
}

// allot shares capacity among claims, which are in order with the foremost first. Waiting work
// preempts the lowest work of a lower priority, and only as much as it needs. So does any excess
// over the capacity, as though its priority were reclaim.
func allot(claims []claim, capacity, untouchable, reclaim int64) {
	// within is what may still be preempted in claims[lower:].
	room, within, lower, tail := capacity, int64(0), 0, len(claims)-1
	spare := func(c *claim) int64 {
		if c.priority >= untouchable {
			return 0
		}
		return c.running - c.preempt
	}
	for i := range claims {
		room, within = room-claims[i].running-claims[i].pinned, within+spare(&claims[i])
	}
	makeRoom := func(wanted, priority int64, by int) {
		for room < wanted && tail >= 0 && claims[tail].priority < priority {
			victim := &claims[tail]
			if n := min(wanted-room, spare(victim)); n > 0 {
				victim.preempt, victim.by, room, within = victim.preempt+n, by, room+n, within-n
			} else {
				tail--
			}
		}
	}
	makeRoom(0, reclaim, -1)
	for i := range claims {
		c := &claims[i]
		for ; lower < len(claims) && claims[lower].priority >= c.priority; lower++ {
			within -= spare(&claims[lower])
		}
		if room+within <= 0 {
			return // preempting all that is lower would let nothing start
		}
		if c.waiting > 0 {
			makeRoom(c.waiting, c.priority, i)
			c.promised = min(c.waiting, room)
			room -= c.promised
		}
	}
}
