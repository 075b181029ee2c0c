package share

import (
	"cmp"
	"context"
	"sync"
	"time"

	arbiterv1 "github.com/muster/muster/gen/muster/arbiter/v1"
	"github.com/muster/muster/internal/arbiter"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/internal/retry"
)

func (k *Keeper) stayLinked(ctx context.Context) {
	var unknown []uint64
	for ok := true; ok; ok = retry.Pause(ctx, redial) {
		err := k.exchange(ctx, unknown)
		k.Pool.Lock()
		lost := k.linked
		k.reports, k.linked = nil, false
		k.apply(arbiter.Grant{Share: k.Pool.Grant().Share}) // all else in a grant holds only for its stream
		k.Pool.Unlock()
		if lost && ctx.Err() == nil {
			// A wipe of the store changes the leader and hides the other replicas at the same time.
			unknown = []uint64{0}
			k.log.Warn("lost the arbiter, and going on within the last share", "error", err)
		}
	}
}

// exchange reports and takes grants until the stream breaks. peers are those to name besides the live ones.
func (k *Keeper) exchange(ctx context.Context, peers []uint64) error {
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	watchdog := time.AfterFunc(silence, func() { hangUp(errSilent) })
	defer watchdog.Stop()
	stream, err := k.api.Exchange(ctx)
	if err != nil {
		return err
	}
	survey, err := k.replica.Survey(ctx)
	if err != nil {
		return err
	}
	reports := make(chan arbiter.Report, 1)
	k.Pool.Lock()
	k.reports = reports
	reports <- k.Pool.Report()
	k.Pool.Unlock()
	sending.Go(func() { k.send(ctx, stream, reports, append(survey.Peers(), peers...)) })
	for {
		message, err := stream.Recv()
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		watchdog.Reset(silence)
		k.take(priorities.DecodeGrant(message))
	}
}

func (k *Keeper) send(ctx context.Context, stream arbiterv1.ArbiterService_ExchangeClient, reports <-chan arbiter.Report, peers []uint64) {
	for ; ; peers = nil {
		select {
		case <-ctx.Done():
			return
		case report := <-reports:
			message := &arbiterv1.ExchangeRequest{Replica: uint64(k.replica.ID), Peers: peers, Serial: report.Serial, Share: report.Share}
			for i := range report.Demands {
				message.Demands = append(message.Demands, priorities.EncodeDemand(&report.Demands[i]))
			}
			if stream.Send(message) != nil {
				return // the stream is over, which Recv reports
			}
		}
	}
}

func (k *Keeper) take(grant arbiter.Grant) {
	k.Pool.Lock()
	defer k.Pool.Unlock()
	if grant.Share < k.Pool.Grant().Share {
		k.stirred.Send() // another replica gets the difference only once the arbiter knows that it is free
	}
	k.linked, k.patience = true, time.Now().Add(laterWait)
	k.apply(grant)
}
