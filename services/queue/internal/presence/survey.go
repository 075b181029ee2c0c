package presence

import (
	"context"
	"time"

	queuev1 "github.com/muster/muster/gen/muster/queue/v1"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/services/queue/internal/dispatch"
	"github.com/muster/muster/services/queue/internal/state"
	"github.com/muster/muster/services/queue/internal/store"
)

// Survey is every replica's lease at one moment.
type Survey struct {
	self   *Replica
	leases map[store.ReplicaID]*queuev1.Replica
	now    trigger.Instant
}

// Survey reads the leases.
func (r *Replica) Survey(ctx context.Context) (*Survey, error) {
	values, err := r.store.Replicas(ctx)
	if err != nil {
		return nil, err
	}
	s := &Survey{self: r, leases: map[store.ReplicaID]*queuev1.Replica{}, now: trigger.At(time.Now())}
	for id, value := range values {
		if s.leases[id], err = state.ReplicaFormat.Decode(value); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Online reports whether a node's latest session, which may be nil, still lasts.
func (s *Survey) Online(session *queuev1.Session) bool {
	if session == nil || session.GetEndedMs() != 0 {
		return false
	}
	return s.alive(store.ReplicaID(session.GetReplica()))
}

// Peers are the other replicas that are alive.
func (s *Survey) Peers() (peers []uint64) {
	for id := range s.leases {
		if id != s.self.ID && s.alive(id) {
			peers = append(peers, uint64(id))
		}
	}
	return peers
}

func (s *Survey) alive(id store.ReplicaID) bool {
	if id == s.self.ID || s.self.alone {
		return id == s.self.ID
	}
	lease := s.leases[id]
	return !lease.GetStopped() && s.now.Sub(trigger.Instant(lease.GetRenewedMs())) <= leaseTime
}

// LastSeen is the last time at which a session is known to have lasted.
func (s *Survey) LastSeen(session *queuev1.Session) trigger.Instant {
	switch {
	case s.Online(session):
		return s.now
	case session.GetEndedMs() != 0:
		return trigger.Instant(session.GetEndedMs())
	default:
		return trigger.Instant(max(session.GetStartedMs(), s.leases[store.ReplicaID(session.GetReplica())].GetRenewedMs()))
	}
}

// Absence describes the time since a node's last session, which may be nil.
func (s *Survey) Absence(last *queuev1.Session, awake time.Duration) dispatch.Absence {
	absence := dispatch.Absence{ByServer: true, Serving: s.now, Awake: s.now.Add(-awake)}
	if last == nil {
		return absence // with nothing known, only the agent's word can put the blame on the node
	}
	absence.Serving = s.self.Serving(s.now)
	absence.ByServer = last.GetEndedMs() == 0 || last.GetEndedByServer()
	absence.Left = s.LastSeen(last)
	if s.Online(last) { // another replica has yet to notice that the node left it
		absence.Left = max(trigger.Instant(last.GetStartedMs()), s.now.Add(-dispatch.DeadLink))
	}
	for _, schedule := range last.GetUnanswered() {
		absence.Unanswered = append(absence.Unanswered, ids.Schedule(schedule))
	}
	return absence
}
