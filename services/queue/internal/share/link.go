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
	for ok := true; ok; ok = retry.Pause(ctx, redial) {
		err := k.exchange(ctx)
		k.Pool.Lock()
		lost := k.linked
		k.reports, k.linked = nil, false
		k.apply(arbiter.Grant{Share: k.Pool.Grant().Share}) // all else in a grant holds only for its stream
		k.Pool.Unlock()
		if lost && ctx.Err() == nil {
			k.log.Warn("lost the arbiter, and going on within the last share", "error", err)
		}
	}
}

// exchange reports and takes grants until the stream breaks.
func (k *Keeper) exchange(ctx context.Context) error {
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
	sending.Go(func() { k.send(ctx, stream, reports, survey.Peers()) })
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
