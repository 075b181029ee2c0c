package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

const (
	decisions        = 101
	decisionReplicas = 3
)

// nLogN is how much more work n log n allows for growth times as many.
func nLogN(n int) float64 {
	return round(growth*math.Log(float64(n))/math.Log(float64(max(n/growth, 2))), 1)
}

// decisionGrowth times one decision over as many bunches as there are nodes, and over a tenth.
func decisionGrowth(_ context.Context, w workload) ([]comparison, error) {
	times, err := medians(decisions, decider(w.nodes), decider(w.nodes/growth))
	if err != nil {
		return nil, err
	}
	return []comparison{{times[0], times[1]}}, nil
}

// decider has bunches of 100 users on every replica. All age, half hold the budget, and the others
// wait, so each decision finds runs to preempt.
func decider(bunches int) sampler {
	r := rand.New(rand.NewPCG(1, 1))
	policy := &arbiter.Policy{Budget: int64(bunches / 2 * decisionReplicas), Untouchable: math.MaxInt32, Members: map[string]arbiter.Member{}}
	ageing := []arbiter.Standard{{Limit: math.MaxInt32 - 1, Queued: arbiter.Rate{Increment: 1, Interval: time.Second}}}
	demands := make([]arbiter.Demand, bunches)
	for i := range demands {
		user := fmt.Sprint(r.IntN(100))
		policy.Members[user] = arbiter.Member{Group: &arbiter.Group{Base: r.Int64N(100), Standard: ageing}}
		demands[i] = arbiter.Demand{Key: arbiter.Key{Schedule: ids.Schedule(r.Uint64())}, Who: arbiter.Who{User: user}}
		demands[i].Counts[[]arbiter.State{arbiter.Waiting, arbiter.Running}[i%2]] = 1
	}
	a, now := arbiter.New(nil, 0), trigger.Instant(0)
	return func() (time.Duration, error) {
		now = now.Add(250 * time.Millisecond)
		for replica := range arbiter.Replica(decisionReplicas) {
			a.Report(replica, arbiter.Report{Demands: demands}, now)
		}
		started := time.Now()
		decision := a.Decide(policy, now)
		took, preempts := time.Since(started), false
		for _, grant := range decision.Grants {
			preempts = preempts || grant.Reclaim != nil
		}
		if len(decision.Bunches) != bunches || !preempts {
			return 0, fmt.Errorf("a decision ranked %d of %d bunches, and preempted: %v", len(decision.Bunches), bunches, preempts)
		}
		return took, nil
	}
}
