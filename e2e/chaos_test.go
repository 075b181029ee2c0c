package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/e2e/rig"
	"github.com/muster/muster/internal/testserver"
)

var seed = flag.Uint64("seed", 1, "chooses the order and the moments of the faults in the chaos tests")

const (
	loadSchedules = 8
	loadEvery     = time.Second
)

// load is agents that answer schedules whose rounds are spread over each second.
type load struct {
	t         *testing.T
	admin     *rig.Client
	agents    []*rig.Agent
	schedules []rig.Schedule
	file      string
}

func startLoad(t *testing.T, admin *rig.Client, results *rig.Server, queues ...*rig.Server) *load {
	t.Helper()
	l := &load{t: t, admin: admin, file: results.FileDestination(admin, "archive")}
	for i := range 4 {
		l.agents = append(l.agents, admin.Agent(fmt.Sprint("node-", i), "--server", queues[i%len(queues)].NodeAddress))
	}
	for i := range loadSchedules {
		sql := "SELECT hex(randomblob(16)) AS noise"
		if i == 0 {
			sql = "SELECT randomblob(300000) AS noise" // which travels as chunks
		}
		start := now().Truncate(loadEvery).Add(3*loadEvery + time.Duration(i)*loadEvery/loadSchedules)
		l.schedules = append(l.schedules, admin.Create(fmt.Sprint("load-", i), sql,
			"--every", loadEvery.String(), "--start", start.Format(time.RFC3339Nano), "--to", "archive"))
	}
	return l
}

// awaitProgress waits until each agent has had another result acknowledged.
func (l *load) awaitProgress() {
	l.t.Helper()
	before := make([]int, len(l.agents))
	for i, agent := range l.agents {
		before[i] = len(agent.Acknowledged())
	}
	for i, agent := range l.agents {
		testserver.Eventually(l.t, func() error {
			if len(agent.Acknowledged()) == before[i] {
				return fmt.Errorf("%s gets no more acknowledgements", agent.Name)
			}
			return nil
		})
	}
}

// fault breaks something and starts it again.
type fault struct {
	name   string
	strike func()
}

func crash(processes ...*rig.Process) fault {
	f := fault{name: "kill -9", strike: func() {
		for _, process := range processes {
			process.Kill()
		}
		for _, process := range processes {
			process.Start()
		}
	}}
	for _, process := range processes {
		f.name += " " + process.Name
	}
	return f
}

// suffer strikes with each fault as often as given, in random order and at random moments.
func (l *load) suffer(times int, faults ...fault) {
	l.t.Helper()
	random := rand.New(rand.NewPCG(*seed, 0))
	l.t.Logf("-seed %d", *seed)
	for _, i := range random.Perm(times * len(faults)) {
		l.awaitProgress()
		time.Sleep(time.Duration(random.Int64N(int64(loadEvery / 2))))
		f := faults[i%len(faults)]
		l.t.Log(now().UTC().Format("15:04:05.000"), f.name)
		f.strike()
	}
	l.awaitProgress()
}

// check stops the agents, and holds history and the file against what they saw acknowledged.
func (l *load) check() {
	t := l.t
	t.Helper()
	// A service that no agent depends on may still be starting.
	rig.Poll(t, func() error {
		for _, args := range [][]string{{"schedule", "list"}, {"node", "list"}, {"destination", "list"}} {
			if _, err := l.admin.Command(args...).Try(t.Context()); err != nil {
				return err
			}
		}
		return nil
	})
	for _, agent := range l.agents {
		agent.Stop()
		if refused := agent.Logged("the server refused a result"); len(refused) > 0 {
			t.Errorf("the server refused %v of %s", refused, agent.Name)
		}
	}
	var all rig.Runs
	for _, schedule := range l.schedules {
		runs := l.awaitAcknowledged(schedule)
		for _, agent := range l.agents {
			checkCounted(t, runs.On(agent.Name), schedule, loadEvery)
		}
		all = append(all, l.admin.Results(schedule.Name)...)
	}
	if nodes := l.admin.Nodes(); len(nodes) != len(l.agents) {
		t.Errorf("%d agents are enrolled as %v", len(l.agents), nodes)
	}

	byID := map[string]rig.Run{}
	for _, result := range all {
		// Three kills in a row can happen to hit one schedule's query, which the agent then gives up.
		if byID[result.ID] = result; len(result.Rows) != 1 && !strings.Contains(result.Error, "the agent died") {
			t.Errorf("want one row, got %v", result)
		}
	}
	delivered := awaitDelivered(t, l.file, all)
	for _, record := range delivered {
		if result, ok := byID[record.ID]; ok && !reflect.DeepEqual(record, result) {
			t.Errorf("history and the file differ on %v", result)
		}
	}
	rig.Poll(t, func() error {
		if data, err := os.ReadFile(l.file); err != nil || !bytes.HasSuffix(data, []byte("\n")) {
			return fmt.Errorf("the file ends in a broken line (error: %w)", err)
		}
		return nil
	})
	t.Logf("%d results in history, %d records in the file", len(all), len(delivered))
}

// awaitAcknowledged returns a schedule's runs once they hold each acknowledged one exactly once.
func (l *load) awaitAcknowledged(schedule rig.Schedule) (runs rig.Runs) {
	l.t.Helper()
	type key struct {
		node    string
		roundMs int64
	}
	var acknowledged []key
	for _, agent := range l.agents {
		for _, entry := range agent.Acknowledged() {
			if entry.ScheduleUID == schedule.UID {
				acknowledged = append(acknowledged, key{agent.Name, entry.RoundMs})
			}
		}
	}
	if len(acknowledged) == 0 {
		l.t.Fatalf("no run of %s was acknowledged", schedule.Name)
	}
	rig.Poll(l.t, func() error {
		runs = l.admin.Runs(schedule.Name)
		copies := map[key]int{}
		for _, run := range runs {
			copies[key{run.Node, run.Round.UnixMilli()}]++
		}
		for _, run := range acknowledged {
			if copies[run] != 1 {
				return fmt.Errorf("%s: %v was acknowledged, and history has it %d times", schedule.Name, run, copies[run])
			}
		}
		return nil
	})
	return runs
}

func TestChaosInOneProcess(t *testing.T) {
	begin(t)
	server := rig.StartServer(t, programs)
	l := startLoad(t, server.Admin, server, server)
	l.suffer(4,
		crash(server.Process),
		crash(server.Process, l.agents[0].Process),
		crash(l.agents[1].Process),
		crash(l.agents[2].Process, l.agents[3].Process),
	)
	l.check()
}

func TestChaosInSeparateProcesses(t *testing.T) {
	begin(t)
	redis := testserver.Redis(t)
	cluster := rig.StartCluster(t, programs, redis)
	l := startLoad(t, cluster.Admin, cluster.Results, cluster.Queues...)
	l.suffer(2,
		crash(cluster.Scheduler.Process),
		crash(cluster.Gateway.Process),
		crash(cluster.Results.Process),
		crash(cluster.Queues[0].Process),
		crash(cluster.Queues[1].Process, l.agents[1].Process),
		crash(l.agents[0].Process, l.agents[3].Process),
		fault{"FLUSHALL", func() { flushRedis(t, redis) }},
		fault{"node-2 moves to the other replica", func() {
			agent := l.agents[2]
			agent.Kill()
			address := &agent.Args[len(agent.Args)-1]
			if *address == cluster.Queues[0].NodeAddress {
				*address = cluster.Queues[1].NodeAddress
			} else {
				*address = cluster.Queues[0].NodeAddress
			}
			agent.Start()
		}},
	)
	l.check()
}
