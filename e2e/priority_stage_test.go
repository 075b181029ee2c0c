package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/e2e/rig"
	"github.com/muster/muster/internal/testserver"
)

// gatedSQL executes until the node has the file "open". It spells the path anew for each look, since
// the engine reads no file twice.
const gatedSQL = "SELECT 1 AS one FROM generate_series(1, 2000000000) WHERE CASE WHEN value % 500000 = 0 THEN EXISTS " +
	"(SELECT 1 FROM file WHERE path = '" + rig.Home + "' || printf('%.*c', value / 500000, '/') || 'open') END LIMIT 1"

// standing is a line of `muster priority show` or `explain`.
type standing struct {
	Schedule, User, State, Group                  string
	Place, Priority, Running, Ageing, Preemptions int
	Urgent, Untouchable                           bool
	WaitingForBudget                              int    `json:"waiting_for_budget"`
	WaitingForSlot                                int    `json:"waiting_for_slot"`
	Queued                                        int    `json:"queued_s"`
	PreemptedBy                                   string `json:"preempted_by"`
	Holders                                       []standing
}

// venue is a server on which stages take turns, since each needs the fleet's budget to itself.
type venue struct {
	// configs are those of admin, low and high.
	configs map[string]string
	queues  []*rig.Server
	stages  int
}

func newVenue(admin *rig.Client, queues ...*rig.Server) *venue {
	v := &venue{configs: map[string]string{"admin": admin.Config}, queues: queues}
	for _, name := range []string{"low", "high"} {
		v.configs[name] = admin.User(name, "analyst").Config
	}
	return v
}

// stage has agents of its own, which alternate between the queue's replicas.
type stage struct {
	t                *testing.T
	admin, low, high *rig.Client
	agents           []*rig.Agent
	venue            *venue
	label            string
}

func (v *venue) stage(t *testing.T) *stage {
	v.stages++
	client := func(name string) *rig.Client { return rig.NewClient(t, programs, v.configs[name]) }
	return &stage{t: t, admin: client("admin"), low: client("low"), high: client("high"), venue: v, label: fmt.Sprint("stage", v.stages)}
}

// set gives the users low and high a group each. It returns once the queue's replicas share the budget.
func (s *stage) set(budget int, settings, low, high string) {
	s.t.Helper()
	s.admin.Do("apply", "-f", saved(s.t, "f.yaml", fmt.Sprintf("{kind: PrioritySettings, budget: %d, %s}", budget, settings),
		"{kind: Group, name: low, users: [{name: low}], "+low+"}", "{kind: Group, name: high, users: [{name: high}], "+high+"}"))
	rig.Poll(s.t, func() error {
		status, err := s.admin.Command("status").Try(s.t.Context())
		shares, sum := regexp.MustCompile(`may have (\d+) runs`).FindAllSubmatch(status, -1), 0
		for _, match := range shares {
			share, _ := strconv.Atoi(string(match[1]))
			sum += share
		}
		if err == nil && (len(shares) != len(s.venue.queues) || sum != budget) {
			return fmt.Errorf("want shares of %d in all, got\n%s", budget, status)
		}
		return err
	})
}

func (s *stage) join(n int, flags ...string) {
	token := s.admin.Token()
	for i := range n {
		name, address := fmt.Sprint(s.label, "-", i), s.venue.queues[i%len(s.venue.queues)].NodeAddress
		s.agents = append(s.agents, rig.StartAgent(s.t, programs, token, name, append([]string{"--server", address, "--label", "node=" + name}, flags...)...))
	}
}

// on is a target of the agents with these numbers.
func (s *stage) on(agents ...int) string {
	var names []string
	for _, i := range agents {
		names = append(names, s.agents[i].Name)
	}
	return "node in (" + strings.Join(names, ",") + ")"
}

// once has these agents run SQL for a user.
func (s *stage) once(user *rig.Client, name, sql string, agents ...int) rig.Schedule {
	s.t.Helper()
	return user.Create(s.label+"-"+name, sql, "--once", "--timeout", "5m", "--target", s.on(agents...))
}

// occupy returns once these agents execute gatedSQL for a user. Its schedule repeats, so that a
// round which was lost to preemption would show as missed.
func (s *stage) occupy(user *rig.Client, name string, agents ...int) rig.Schedule {
	s.t.Helper()
	schedule := user.Create(s.label+"-"+name, gatedSQL, "--every", "1h", "--timeout", "5m", "--target", s.on(agents...))
	for _, i := range agents {
		s.agents[i].AwaitStarted(schedule.Name)
	}
	return schedule
}

func (s *stage) open() {
	for _, agent := range s.agents {
		agent.Put("open")
	}
}

func (s *stage) await(name, what string, wanted func(standing) bool) (got standing) {
	s.t.Helper()
	rig.Poll(s.t, func() error {
		out, err := s.admin.Command("priority", "explain", name, "-o", "jsonl").Try(s.t.Context())
		if err != nil {
			return err // as when the gateway has yet to notice that a replica is dead
		}
		if got = rig.Lines[standing](s.t, out)[0]; !wanted(got) {
			return fmt.Errorf("want %s %s, got %+v", name, what, got)
		}
		return nil
	})
	return got
}

// awaitWords waits for what `muster priority` prints, since a replica that stands by is a second behind.
func (s *stage) awaitWords(command string, says ...string) {
	s.t.Helper()
	rig.Poll(s.t, func() error {
		text := string(s.low.Do(strings.Fields("priority " + command)...))
		if i := slices.IndexFunc(says, func(words string) bool { return !strings.Contains(text, words) }); i >= 0 {
			return fmt.Errorf("%q lacks %q", text, says[i])
		}
		return nil
	})
}

func (s *stage) awaitQueued(name string) standing {
	s.t.Helper()
	return s.await(name, "queued", func(b standing) bool { return b.State == "queued" })
}

// count is how often the agents have logged a message about a schedule, or about any for "".
func (s *stage) count(message, schedule string) (n int) {
	for _, agent := range s.agents {
		n += len(slices.DeleteFunc(agent.Logged(message), func(e rig.Entry) bool { return schedule != "" && e.Schedule != schedule }))
	}
	return n
}

func (s *stage) awaitStarts(schedule string, n int) {
	s.t.Helper()
	testserver.Eventually(s.t, func() error {
		if got := s.count("run started", schedule); got < n {
			return fmt.Errorf("%q has started %d times, want %d", schedule, got, n)
		}
		return nil
	})
}

// finish waits for a schedule's runs, and asserts that history shows no trace of waiting or preemption.
func (s *stage) finish(schedule rig.Schedule, nodes int) {
	s.t.Helper()
	runs := s.admin.AwaitCount(schedule.Name, nodes)
	clean := runs.Where(func(run rig.Run) bool {
		return run.Outcome == "ok" && run.Error == "" && run.Missed == 0 && run.Attempt == 1
	})
	if len(runs) != nodes || len(slices.Compact(clean.Nodes())) != nodes {
		s.t.Errorf("want one clean first attempt on each of %d nodes, got %v", nodes, runs)
	}
}

// peak is the most runs that executed at once, by the agents' own logs.
func peak(agents ...*rig.Agent) (most int) {
	type step struct {
		at time.Time
		by int
	}
	var steps []step
	for _, agent := range agents {
		for message, by := range map[string]int{"run started": 1, "run stopped": -1} {
			for _, entry := range agent.Logged(message) {
				steps = append(steps, step{entry.Time, by})
			}
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return a.at.Compare(b.at) })
	executing := 0
	for _, s := range steps {
		executing += s.by
		most = max(most, executing)
	}
	return most
}

func (s *stage) checkPeak(want int) {
	s.t.Helper()
	checkEqual(s.t, "the most runs at once", peak(s.agents...), want)
}
