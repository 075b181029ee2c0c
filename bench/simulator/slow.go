package simulator

import (
	"fmt"

	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
)

// SlowSQL has the standard result too, but its runs can be held in their slots.
const SlowSQL = SQL + " OFFSET 0"

// HoldSlow keeps each run of SlowSQL executing until release, or until it is cancelled.
func (f *Fleet) HoldSlow() (release func()) {
	released := make(chan struct{})
	f.hold.Store(&released)
	return func() {
		f.hold.Store(nil)
		close(released)
	}
}

// receiver gives the server's next message.
type receiver func() (*agentv1.ConnectResponse, error)

// linger waits while the task is held, and reports false if a message came first. The caller takes
// that message, or the next, from rest.
func (n *node) linger(receive receiver) (rest receiver, finished bool) {
	released := n.fleet.hold.Load()
	if released == nil || n.result != nil || n.task.GetStatements()[0] != SlowSQL {
		return receive, true
	}
	n.fleet.lingering.Add(1)
	defer n.fleet.lingering.Add(-1)

	var message *agentv1.ConnectResponse
	var err error
	received := make(chan struct{})
	go func() {
		defer close(received)
		message, err = receive() // it returns once the session ends, if not before
	}()
	select {
	case <-*released:
		finished = true
	case <-received:
	}
	return func() (*agentv1.ConnectResponse, error) {
		<-received
		return message, err
	}, finished
}

// stop gives back a run that is preempted while it executes. One that has its result sends that instead.
func (n *node) stop(cancel *agentv1.Cancel, stream agentv1.AgentService_ConnectClient) error {
	run := n.runOf(cancel.GetRun())
	if n.task == nil || n.result != nil || run != n.runOf(n.task.GetRun()) {
		return nil
	}
	if !cancel.GetPreempt() {
		return fmt.Errorf("the server cancelled %v, which no benchmark asks for: %s", run, cancel.GetReason())
	}
	_ = stream.Send(&agentv1.ConnectRequest{Kind: &agentv1.ConnectRequest_Yield{Yield: &agentv1.Yield{Run: n.task.GetRun()}}})
	n.hold(agentv1.Holding_STATE_INTERRUPTED)
	n.task = nil
	n.fleet.yielded.Add(1)
	return nil
}
