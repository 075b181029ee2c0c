package lead

import (
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"

	arbiterv1 "github.com/muster/muster/gen/muster/arbiter/v1"
	"github.com/muster/muster/internal/apierr"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/internal/trigger"
)

func errNotLeader() error {
	return apierr.New(codes.Unavailable, "NOT_LEADER", "this replica of the priority service does not lead: try again")
}

// Exchange implements the API.
func (l *Leader) Exchange(stream arbiterv1.ArbiterService_ExchangeServer) error {
	t := l.term.Load()
	if t == nil {
		return errNotLeader()
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	id, own := arbiter.Replica(first.GetReplica()), &link{grants: make(chan arbiter.Grant, 1)}
	t.join(id, own, first)
	defer t.leave(id, own)
	// Recv returns only when the replica sends or this handler has returned, so Close waits for it.
	broken := make(chan error, 1)
	l.receiving.Go(func() {
		for {
			message, err := stream.Recv()
			if err != nil {
				broken <- err
				return
			}
			t.mu.Lock()
			t.report(id, own, message)
			t.mu.Unlock()
		}
	})
	for {
		select {
		case grant := <-own.grants:
			if err := stream.Send(priorities.EncodeGrant(grant)); err != nil {
				return err
			}
		case err := <-broken:
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		case <-t.over.Done():
			return errNotLeader()
		}
	}
}

func (t *term) join(id arbiter.Replica, own *link, first *arbiterv1.ExchangeRequest) {
	var peers []arbiter.Replica
	for _, peer := range first.GetPeers() {
		peers = append(peers, arbiter.Replica(peer))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.links[id] = own
	t.arbiter.Join(id, peers, trigger.At(time.Now()))
	t.report(id, own, first)
}

// report ignores a stream that a newer one has replaced. It needs t.mu.
func (t *term) report(id arbiter.Replica, own *link, message *arbiterv1.ExchangeRequest) {
	if t.links[id] != own {
		return
	}
	report := arbiter.Report{Serial: message.GetSerial(), Share: message.GetShare()}
	for _, demand := range message.GetDemands() {
		report.Demands = append(report.Demands, priorities.DecodeDemand(demand))
	}
	t.arbiter.Report(id, report, trigger.At(time.Now()))
	own.owed = true
	t.stirred.Send()
}

func (t *term) leave(id arbiter.Replica, own *link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.links[id] == own {
		delete(t.links, id)
		t.arbiter.Leave(id, trigger.At(time.Now()))
	}
}
