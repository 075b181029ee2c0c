package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/e2e/rig"
	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/identity"
	"github.com/muster/muster/internal/testserver"
)

const steadyAgeing = "policies: [standard: {priorityLimit: 900, queuedIncrement: 1, queuedIncrementInterval: 1s}]"

// arbiters is a cluster with two replicas of the priority service.
type arbiters struct {
	*rig.Cluster
	redis    string
	replicas []*rig.Server
}

func startArbiters(t *testing.T) (*arbiters, *stage) {
	redis := testserver.Redis(t)
	cluster := rig.StartCluster(t, programs, redis)
	second := cluster.Another("priority-b", "priority", "--redis", redis)
	second.Serve()
	return &arbiters{cluster, redis, []*rig.Server{cluster.Priority, second}}, newVenue(cluster.Admin, cluster.Queues...).stage(t)
}

func leads(replica *rig.Server) bool {
	return len(replica.Logged("leading")) > len(replica.Logged("no longer leading"))
}

func awaitLeader(t *testing.T, replicas ...*rig.Server) (leader int) {
	t.Helper()
	testserver.Eventually(t, func() error {
		if leader = slices.IndexFunc(replicas, leads); leader < 0 {
			return errors.New("no replica leads")
		}
		return nil
	})
	return leader
}

// askReplica goes past the gateway, which would choose the replica, and returns the waiting bunch's
// ageing once that is at least so much.
func (a *arbiters) askReplica(t *testing.T, replica *rig.Server, holder, waiter string, ageing int64) (got int64) {
	t.Helper()
	pair, err := identity.Keys(a.Keys).Pair("gateway")
	must(t, err)
	api := priorityv1.NewPriorityServiceClient(dial(t, replica.InternalAddress, presenting(pair)))
	testserver.Eventually(t, func() error {
		listed, err := api.ListBunches(asAdmin(t.Context()), new(priorityv1.ListBunchesRequest))
		must(t, err)
		explained, err := api.ExplainPriority(asAdmin(t.Context()), &priorityv1.ExplainPriorityRequest{Schedule: waiter})
		must(t, err)
		queue, holders := listed.GetBunches(), explained.GetHolders()
		if got = explained.GetBunch().GetAgeing(); got < ageing || listed.GetRunning() != 1 ||
			len(queue) != 2 || queue[1].GetSchedule() != waiter || len(holders) != 1 || holders[0].GetSchedule() != holder {
			return fmt.Errorf("%s lists %v and explains %v", replica.Name, listed, explained)
		}
		return nil
	})
	return got
}

func TestANewLeaderKeepsTheAgeingAndTheBudget(t *testing.T) {
	begin(t)
	a, s := startArbiters(t)
	s.set(1, "", steadyAgeing, "basePriority: 1000")
	s.join(2)
	holder := s.occupy(s.high, "holder", 0)
	waiter := s.once(s.low, "waiter", trivialSQL, 1)
	first := awaitLeader(t, a.replicas...)
	leader, standby := a.replicas[first], a.replicas[1-first]
	a.askReplica(t, leader, holder.Name, waiter.Name, 4)
	before := a.askReplica(t, standby, holder.Name, waiter.Name, 4)

	leader.Kill()
	awaitLeader(t, standby)
	// The first answer counts: one that had started afresh would soon be as old again.
	after := s.await(waiter.Name, "known", func(standing) bool { return true })
	if int64(after.Ageing) < before {
		t.Errorf("its ageing fell from %d to %d", before, after.Ageing)
	}
	a.askReplica(t, standby, holder.Name, waiter.Name, int64(after.Ageing)+2)
	checkEqual(t, "starts while the budget was full", s.count("run started", waiter.Name), 0)
	s.open()
	s.finish(holder, 1)
	s.finish(waiter, 1)
}

func TestPrioritiesOutliveAWipeOfRedis(t *testing.T) {
	begin(t)
	a, s := startArbiters(t)
	s.set(1, "", steadyAgeing, "basePriority: 1000")
	s.join(2)
	holder := s.occupy(s.high, "holder", 0)
	waiter := s.once(s.low, "waiter", trivialSQL, 1)
	s.awaitQueued(waiter.Name)

	// The agents then connect again, and the run that goes on meanwhile must keep its budget.
	flushRedis(t, a.redis)
	testserver.Eventually(t, func() error {
		if n := s.count("connected", ""); n < 4 {
			return fmt.Errorf("the agents have connected %d times", n)
		}
		return nil
	})
	s.open()
	s.finish(holder, 1)
	s.finish(waiter, 1)
	s.checkPeak(1)

	s.agents[0].Remove("open")
	slow := s.occupy(s.low, "slow", 0)
	s.finish(s.once(s.high, "quick", trivialSQL, 1), 1)
	s.open()
	s.finish(slow, 1)
	checkEqual(t, "starts of the preempted run", s.count("run started", slow.Name), 2)
}

func TestTheQueueCarriesOnWithoutAnArbiter(t *testing.T) {
	begin(t)
	cluster := rig.StartCluster(t, programs, testserver.Redis(t))
	s := newVenue(cluster.Admin, cluster.Queues...).stage(t)
	s.set(2, "", "", "basePriority: 50")
	s.join(2)
	first := s.occupy(s.low, "first", 0, 1)
	cluster.Priority.Kill()
	for _, queue := range cluster.Queues {
		awaitSaying(t, queue, "lost the arbiter")
	}
	second := s.once(s.low, "second", trivialSQL, 0, 1)
	for _, agent := range s.agents {
		s.admin.AwaitQueued(agent.Name, second.Name, "no_budget")
	}
	// Base priorities still count, within each replica's share.
	s.finish(s.once(s.high, "quick", trivialSQL, 0), 1)
	s.open()
	s.finish(first, 2)
	s.finish(second, 2)
	checkEqual(t, "the most runs at once on each replica", []int{peak(s.agents[0]), peak(s.agents[1])}, []int{1, 1})
	s.admin.Command("priority", "show").Refused(t, "priority")

	fresh := cluster.Queues[0]
	fresh.Stop()
	fresh.Serve()
	s.finish(s.once(s.low, "third", trivialSQL, 0), 1)
	awaitSaying(t, fresh, "no arbiter has answered")
}

func awaitSaying(t *testing.T, server *rig.Server, words string) {
	t.Helper()
	testserver.Eventually(t, func() error {
		if !strings.Contains(server.Stderr(), words) {
			return fmt.Errorf("%s has not logged %q", server.Name, words)
		}
		return nil
	})
}
