package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	devicev1 "github.com/muster/muster/gen/muster/device/v1"
	runv1 "github.com/muster/muster/gen/muster/run/v1"
	"github.com/muster/muster/internal/stored"
	"github.com/muster/muster/internal/testserver"
)

// Home is how a query names the Dir of the agent that runs it, so that agents on one machine can
// give different answers.
const Home = "/proc/self/cwd"

// Agent is `muster-agent run`, in a working folder of its own.
type Agent struct{ *Process }

// NewAgent starts nothing yet.
func NewAgent(t testing.TB, programs Programs, token, name string, flags ...string) *Agent {
	t.Helper()
	command := programs.Agent(append([]string{
		"run", "--data", "data", "--join", token, "--name", name, "--log-level", "debug", "--log-format", "json",
	}, flags...)...)
	command.Dir = t.TempDir()
	return &Agent{NewProcess(t, name, command)}
}

// StartAgent enrols an agent and waits until it is connected.
func StartAgent(t testing.TB, programs Programs, token, name string, flags ...string) *Agent {
	t.Helper()
	agent := NewAgent(t, programs, token, name, flags...)
	agent.Connect()
	return agent
}

// Agent starts an agent with a token from this user.
func (c *Client) Agent(name string, flags ...string) *Agent {
	c.t.Helper()
	return StartAgent(c.t, c.Programs, c.Token(), name, flags...)
}

// Fleet starts agents named node-00, node-01 and so on.
func (c *Client) Fleet(n int) (agents []*Agent) {
	c.t.Helper()
	token := c.Token()
	for i := range n {
		agents = append(agents, StartAgent(c.t, c.Programs, token, fmt.Sprintf("node-%02d", i)))
	}
	return agents
}

// Put makes empty files in the agent's Home.
func (a *Agent) Put(names ...string) {
	a.t.Helper()
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(a.Dir, name), nil, 0o600); err != nil {
			a.t.Fatal(err)
		}
	}
}

// Remove undoes Put.
func (a *Agent) Remove(name string) {
	a.t.Helper()
	if err := os.Remove(filepath.Join(a.Dir, name)); err != nil {
		a.t.Fatal(err)
	}
}

// Connect starts a stopped agent and waits until it is connected.
func (a *Agent) Connect() {
	a.t.Helper()
	a.StartUntil("connected")
}

// Started lists each time that the agent began to execute a schedule.
func (a *Agent) Started(schedule string) []Entry {
	return slices.DeleteFunc(a.Logged("run started"), func(entry Entry) bool { return entry.Schedule != schedule })
}

// AwaitStarted waits until the agent has begun to execute a schedule.
func (a *Agent) AwaitStarted(schedule string) {
	a.t.Helper()
	testserver.Eventually(a.t, func() error {
		if len(a.Started(schedule)) == 0 {
			return fmt.Errorf("%s has not started %s", a.Name, schedule)
		}
		return nil
	})
}

// Acknowledged lists the results that the agent dropped on the server's word.
func (a *Agent) Acknowledged() []Entry { return a.Logged("run acknowledged") }

// AwaitSpooled returns the answer of a schedule that the agent has on disk and has yet to see
// acknowledged. Only a Link that is held keeps it there for long enough.
func (a *Agent) AwaitSpooled(schedule Schedule) (answer *runv1.Answer) {
	a.t.Helper()
	testserver.Eventually(a.t, func() error {
		data, err := os.ReadFile(filepath.Join(a.Dir, "data", "spool", schedule.UID))
		if err != nil {
			return err
		}
		note, err := stored.NewFormat[devicev1.Note]("spooled run").Decode(data)
		if answer = note.GetAnswer(); err == nil && answer == nil {
			return fmt.Errorf("%s has no answer of %s on disk", a.Name, schedule.Name)
		}
		return err
	})
	return answer
}
