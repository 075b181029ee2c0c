package rig

import (
	"fmt"
	"time"
)

// Update is `muster schedule update`.
func (c *Client) Update(name string, flags ...string) Schedule {
	c.t.Helper()
	return List[Schedule](c, append([]string{"schedule", "update", name}, flags...)...)[0]
}

// RunNow is `muster schedule run`, and returns the new round.
func (c *Client) RunNow(name string) time.Time {
	c.t.Helper()
	return List[Run](c, "schedule", "run", name)[0].Round
}

// AwaitRound returns the runs of a round once there are at least n.
func (c *Client) AwaitRound(schedule string, round time.Time, n int) Runs {
	c.t.Helper()
	return c.AwaitRuns(schedule, fmt.Sprintf("%d runs in round %v", n, round), func(runs Runs) bool { return len(runs.In(round)) >= n }).In(round)
}

// Show is `muster schedule show`.
func (c *Client) Show(name string) Shown {
	c.t.Helper()
	return List[Shown](c, "schedule", "show", name)[0]
}

// AwaitShown returns a schedule once it is as wanted. what names that in a failure.
func (c *Client) AwaitShown(name, what string, wanted func(Shown) bool) (shown Shown) {
	c.t.Helper()
	Poll(c.t, func() error {
		if shown = c.Show(name); !wanted(shown) {
			return fmt.Errorf("want %s of %s, got %+v", what, name, shown)
		}
		return nil
	})
	return shown
}

// AwaitCounts returns a schedule once its round has exactly these counts.
func (c *Client) AwaitCounts(name string, want Counts) Shown {
	c.t.Helper()
	return c.AwaitShown(name, fmt.Sprintf("%+v", want), func(shown Shown) bool { return shown.Counts == want })
}

// Queue is `muster node queue`, by schedule.
func (c *Client) Queue(node string) map[string]Queued {
	c.t.Helper()
	queue := map[string]Queued{}
	for _, run := range List[Queued](c, "node", "queue", node) {
		queue[run.Schedule] = run
	}
	return queue
}

// AwaitQueued returns a node's next run of a schedule once that is in a state.
func (c *Client) AwaitQueued(node, schedule, state string) (run Queued) {
	c.t.Helper()
	Poll(c.t, func() error {
		if run = c.Queue(node)[schedule]; run.State != state {
			return fmt.Errorf("want %s to be %s on %s, got %+v", schedule, state, node, run)
		}
		return nil
	})
	return run
}

// NodeNames is the names in `muster node list`.
func (c *Client) NodeNames(flags ...string) (names []string) {
	c.t.Helper()
	for _, node := range List[Node](c, append([]string{"node", "list"}, flags...)...) {
		names = append(names, node.Name)
	}
	return names
}

// Dismiss stops an agent and waits until the server has noticed.
func (c *Client) Dismiss(agent *Agent) {
	c.t.Helper()
	agent.Stop()
	c.AwaitOffline(agent.Name)
}
