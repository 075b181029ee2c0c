package arbiter

import (
	"slices"

	"github.com/muster/muster/internal/trigger"
)

// member is a replica as the arbiter knows it.
type member struct {
	id     Replica
	report Report
	heard  trigger.Instant
	grant  Grant
	// peak is the largest share that it may still be keeping to.
	peak int64

	working // within one decision
}

type working struct {
	executing int64
	// ideal is what it would get if the whole budget were given out afresh by rank.
	ideal int64
	// planned is what it will have once the preemptions are through, if it is party to any.
	planned int64
	party   bool
	// place is the rank of its foremost waiting run.
	place int
}

// share moves the grants towards the ideal. A share shrinks at once, but grows only by what no
// other replica can still be using, so the budget holds however late grants and reports arrive.
func share(members []*member, ranked []*Standing, policy *Policy) {
	for _, m := range members {
		m.working, m.grant.Reclaim, m.grant.Floor = working{place: len(ranked)}, nil, nil
	}
	spare := wishes(ranked, policy.Budget)
	plan(ranked, policy)
	if spare > 0 && !spread(members, spare, policy.Budget) {
		return
	}
	free := policy.Budget
	for _, m := range members {
		free -= max(m.peak, m.executing)
	}
	slices.SortStableFunc(members, func(a, b *member) int { return a.place - b.place })
	for _, m := range members {
		other := slices.IndexFunc(members, func(other *member) bool { return other != m })
		if spare == 0 && other >= 0 && members[other].place < len(ranked) {
			m.grant.Floor = new(ranked[members[other].place].Priority)
		}
		wanted, held := m.ideal, max(m.peak, m.executing)
		if m.party {
			wanted = m.planned
		}
		next := min(wanted, held+max(free, 0))
		if free -= max(0, next-held); next != m.grant.Share {
			m.grant.Serial, m.grant.Share, m.peak = m.grant.Serial+1, next, max(m.peak, next)
		}
	}
}

// wishes sets each member's ideal, and returns the budget that nobody wants.
func wishes(ranked []*Standing, budget int64) int64 {
	for place, b := range ranked {
		// Within a bunch, what is executing stays where it is.
		for _, p := range b.parts {
			n := min(p.counts.Executing(), budget)
			p.ideal, p.executing, budget = p.ideal+n, p.executing+p.counts.Executing(), budget-n
		}
		for _, p := range b.parts {
			n := min(p.counts[Waiting], budget)
			if p.ideal, budget = p.ideal+n, budget-n; p.counts[Waiting] > 0 {
				p.place = min(p.place, place)
			}
		}
	}
	return budget
}

// plan finds the preemptions, and tells the replicas that have the victims.
func plan(ranked []*Standing, policy *Policy) {
	type origin struct {
		*member
		name string
	}
	claims, origins := make([]claim, 0, len(ranked)), make([]origin, 0, len(ranked))
	for _, b := range ranked {
		for _, p := range b.parts {
			claims, origins = append(claims, claimOf(b.Priority, p.counts)), append(origins, origin{p.member, b.Name})
		}
	}
	allot(claims, policy.Budget, policy.Untouchable, lowest)
	preempting := slices.ContainsFunc(claims, func(c claim) bool { return c.preempt > 0 })
	for i, c := range slices.Backward(claims) {
		m := origins[i]
		m.planned += c.running + c.pinned - c.preempt + c.promised
		if m.party = m.party || preempting && c.preempt+c.promised > 0; c.preempt > 0 {
			m.grant.Reclaim = &Reclaim{Below: c.priority + 1, For: origins[c.by].name}
		}
	}
}

// spread grants the spare budget ahead, evenly, so that new work need not wait for the arbiter. It
// reports false if the shares are near enough to that, since each change costs a round of messages.
func spread(members []*member, spare, budget int64) bool {
	n, granted, near := int64(len(members)), int64(0), true
	for i, m := range members {
		ahead := (spare + n - 1 - int64(i)) / n
		granted, near = granted+m.grant.Share, near && m.grant.Share >= m.ideal+ahead/2
		m.ideal += ahead
	}
	return !near || granted != budget
}
