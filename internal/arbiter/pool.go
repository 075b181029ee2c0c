package arbiter

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/trigger"
)

// Disobedience is how long a node may take to stop a run, to answer a probe or to connect again. It
// then counts as gone, so that it holds back no other.
const Disobedience = 5 * time.Second

// Pool is one queue replica's runs, and its share of the budget. Its methods need its lock.
type Pool struct {
	sync.Mutex
	// Stir is called, under the lock, when runs begin to wait for the budget or the first one comes.
	Stir func()

	moment  *Moment
	grant   Grant
	bunches map[Key]*local
	total   Counts
	// line is the bunches that have runs waiting for the budget, foremost first.
	line   []*local
	claims []claim // reused
}

// NewPool has no share until it gets a grant.
func NewPool(policy *Policy, now trigger.Instant, stir func()) *Pool {
	return &Pool{Stir: stir, moment: policy.At(now), bunches: map[Key]*local{}}
}

func compareLocal(a, b *local) int { return a.compare(&b.Bunch) }

// bunch ranks a new one by the policy alone, so that it need not wait for the arbiter.
func (p *Pool) bunch(key Key, who *Who) *local {
	b := p.bunches[key]
	if b == nil {
		if len(p.bunches) == 0 {
			p.Stir()
		}
		b = &local{Bunch: Bunch{Demand: Demand{Key: key, Who: *who}, Priority: p.moment.Priority(who, 0)}}
		p.bunches[key] = b
	}
	return b
}

func (p *Pool) enter(r *Run, state State) {
	r.state = state
	r.bunch.push(r)
	if p.total[state]++; state == Waiting && r.bunch.Counts[Waiting] == 1 {
		i, _ := slices.BinarySearchFunc(p.line, r.bunch, compareLocal)
		p.line = slices.Insert(p.line, i, r.bunch)
	}
}

func (p *Pool) leave(r *Run) {
	r.bunch.remove(r)
	if p.total[r.state]--; r.state == Waiting && r.bunch.Counts[Waiting] == 0 {
		i, _ := slices.BinarySearchFunc(p.line, r.bunch, compareLocal)
		p.line = slices.Delete(p.line, i, i+1)
	}
}

func (p *Pool) move(r *Run, state State) {
	if r.state != state {
		p.leave(r)
		p.enter(r, state)
	}
}

// start pins a run that has been preempted often enough, which is why every run ends.
func (p *Pool) start(r *Run) {
	if r.node.Yields && r.preemptions < p.moment.MaxPreemptions {
		p.move(r, Running)
	} else {
		p.move(r, Pinned)
	}
}

func (p *Pool) preempt(r *Run, by string, now trigger.Instant) {
	r.preemptions, r.told = r.preemptions+1, now
	r.bunch.Preemptions, r.bunch.PreemptedBy = r.bunch.Preemptions+1, by
	p.move(r, Leaving)
	r.node.Wake()
}

// Fill starts the foremost waiting runs while the share has room. It does not wake the caller's
// own node, which may be nil.
func (p *Pool) Fill(own *Node) {
	for len(p.line) > 0 && p.total.Executing() < p.grant.Share && (p.grant.Floor == nil || p.line[0].Priority >= *p.grant.Floor) {
		r := p.line[0].oldest[Waiting]
		if p.start(r); r.node != own {
			r.node.Wake()
		}
	}
	if len(p.line) > 0 {
		p.Stir()
	}
}

// Contended reports whether runs wait for the budget, or the pool has more than its share.
func (p *Pool) Contended() bool { return len(p.line) > 0 || p.total.Executing() > p.grant.Share }

// Empty reports whether there is nothing to tell of.
func (p *Pool) Empty() bool { return len(p.bunches) == 0 }

// Preempt makes room for the runs that Fill has left waiting, and for other replicas if the grant
// says so. Within a bunch it takes the runs that started last, which have least to lose.
//
// Where other replicas may have budget to spare, or the pool has more than its share, it waits for
// the arbiter's word, unless alone is set because there is none.
func (p *Pool) Preempt(now trigger.Instant, alone bool) {
	for _, b := range p.bunches {
		for r := b.oldest[Leaving]; r != nil && now.Sub(r.told) >= Disobedience; r = b.oldest[Leaving] {
			if p.move(r, Spent); r.node.closed {
				p.leave(r)
			}
		}
	}
	p.Fill(nil)
	unsure := p.grant.Share < p.moment.Budget || p.total[Running]+p.total[Pinned] > p.grant.Share
	if !p.Contended() || unsure && p.grant.Reclaim == nil && !alone {
		return
	}
	ranked, reclaim := slices.SortedFunc(maps.Values(p.bunches), compareLocal), Reclaim{Below: lowest}
	if p.grant.Reclaim != nil && !alone {
		reclaim = *p.grant.Reclaim
	}
	p.claims = p.claims[:0]
	for _, b := range ranked {
		p.claims = append(p.claims, claimOf(b.Priority, &b.Counts))
	}
	allot(p.claims, p.grant.Share, p.moment.Untouchable, reclaim.Below)
	for i, c := range p.claims {
		for range c.preempt {
			by := reclaim.For
			if c.by >= 0 {
				by = ranked[c.by].Name
			}
			p.preempt(ranked[i].oldest[Running].older, by, now)
		}
	}
}

// Grant is the latest one.
func (p *Pool) Grant() Grant { return p.grant }

// Rank takes a grant, and ranks the bunches by it, the policy and the time of day. A bunch that the
// grant does not mention keeps its age.
func (p *Pool) Rank(grant Grant, policy *Policy, now trigger.Instant) {
	for key, age := range grant.Ages {
		if b := p.bunches[key]; b != nil {
			b.Age = age
		}
	}
	p.grant, p.grant.Ages, p.moment = grant, nil, policy.At(now)
	var moved []*Run
	for _, b := range p.bunches {
		if priority := p.moment.Priority(&b.Who, b.Gain); priority != b.Priority {
			b.Priority = priority
			if p.total[Blocked] > 0 {
				moved = b.runs(b.runs(b.runs(moved, Blocked), Waiting), Running)
			}
		}
	}
	slices.SortFunc(p.line, compareLocal)
	arranged := map[*Node]bool{} // a node with many runs would otherwise be sorted once for each
	for _, r := range moved {
		if !arranged[r.node] {
			arranged[r.node] = true
			r.node.Arrange(now)
		}
	}
}

// Report tells of the bunches, and then forgets their preemptions and those that have no runs.
func (p *Pool) Report() Report {
	report := Report{Serial: p.grant.Serial, Share: p.grant.Share}
	for key, b := range p.bunches {
		if b.Counts.any() || b.Preemptions > 0 {
			report.Demands = append(report.Demands, b.Demand)
		}
		if b.Preemptions = 0; b.Counts == (Counts{}) {
			delete(p.bunches, key)
		}
	}
	return report
}
