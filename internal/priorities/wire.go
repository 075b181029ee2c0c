package priorities

import (
	"time"

	arbiterv1 "github.com/muster/muster/gen/muster/arbiter/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/trigger"
)

// WhoOf is what a schedule's priority depends on.
func WhoOf(s *catalog.Schedule) arbiter.Who {
	return arbiter.Who{Name: s.GetName(), User: s.GetOwner(), Live: s.GetLive() != nil, Urgent: s.GetLive().GetUrgent()}
}

// EncodeDemand writes a demand.
func EncodeDemand(d *arbiter.Demand) *arbiterv1.Demand {
	return &arbiterv1.Demand{
		Label:   &arbiterv1.Label{Schedule: uint64(d.Schedule), RoundMs: int64(d.Round), Name: d.Name, User: d.User, Live: d.Live, Urgent: d.Urgent},
		Blocked: d.Counts[arbiter.Blocked], Waiting: d.Counts[arbiter.Waiting],
		Running: d.Counts[arbiter.Running], Pinned: d.Counts[arbiter.Pinned], Leaving: d.Counts[arbiter.Leaving],
		Preemptions: d.Preemptions, PreemptedBy: d.PreemptedBy,
	}
}

// DecodeDemand reads a demand.
func DecodeDemand(d *arbiterv1.Demand) arbiter.Demand {
	label := d.GetLabel()
	return arbiter.Demand{
		Key: arbiter.Key{Schedule: ids.Schedule(label.GetSchedule()), Round: trigger.Instant(label.GetRoundMs())},
		Who: arbiter.Who{Name: label.GetName(), User: label.GetUser(), Live: label.GetLive(), Urgent: label.GetUrgent()},
		Counts: arbiter.Counts{
			arbiter.Blocked: d.GetBlocked(), arbiter.Waiting: d.GetWaiting(),
			arbiter.Running: d.GetRunning(), arbiter.Pinned: d.GetPinned(), arbiter.Leaving: d.GetLeaving(),
		},
		Preemptions: d.GetPreemptions(), PreemptedBy: d.GetPreemptedBy(),
	}
}

// EncodeAge writes a bunch's age.
func EncodeAge(key arbiter.Key, age arbiter.Age) *arbiterv1.Age {
	return &arbiterv1.Age{
		Schedule: uint64(key.Schedule), RoundMs: int64(key.Round),
		QueuedMs: age.Queued.Milliseconds(), ScheduledMs: age.Scheduled.Milliseconds(), Gain: age.Gain,
	}
}

// DecodeAge reads a bunch's age.
func DecodeAge(age *arbiterv1.Age) (arbiter.Key, arbiter.Age) {
	return arbiter.Key{Schedule: ids.Schedule(age.GetSchedule()), Round: trigger.Instant(age.GetRoundMs())}, arbiter.Age{
		Queued: time.Duration(age.GetQueuedMs()) * time.Millisecond, Scheduled: time.Duration(age.GetScheduledMs()) * time.Millisecond, Gain: age.GetGain(),
	}
}

// EncodeGrant writes a grant.
func EncodeGrant(g arbiter.Grant) *arbiterv1.ExchangeResponse {
	message := &arbiterv1.ExchangeResponse{Serial: g.Serial, Share: g.Share, Floor: g.Floor}
	if g.Reclaim != nil {
		message.ReclaimBelow, message.ReclaimFor = &g.Reclaim.Below, g.Reclaim.For
	}
	for key, age := range g.Ages {
		message.Ages = append(message.Ages, EncodeAge(key, age))
	}
	return message
}

// DecodeGrant reads a grant.
func DecodeGrant(message *arbiterv1.ExchangeResponse) arbiter.Grant {
	g := arbiter.Grant{Serial: message.GetSerial(), Share: message.GetShare(), Floor: message.Floor, Ages: make(map[arbiter.Key]arbiter.Age, len(message.GetAges()))}
	if message.ReclaimBelow != nil {
		g.Reclaim = &arbiter.Reclaim{Below: message.GetReclaimBelow(), For: message.GetReclaimFor()}
	}
	for _, encoded := range message.GetAges() {
		key, age := DecodeAge(encoded)
		g.Ages[key] = age
	}
	return g
}
