package floor

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/muster/muster/bench/load"
	"github.com/muster/muster/internal/batch"
	"github.com/muster/muster/internal/identity"
)

// Clients stand where the product has nodes, with a connection each.
type Clients struct {
	// Gate says when they answer.
	Gate  *load.Gate
	conns []*grpc.ClientConn
}

// Connect connects n clients. The caller closes them.
func Connect(ctx context.Context, address string, keys identity.Keys, n int) (*Clients, error) {
	config, err := clientTLS(keys)
	if err != nil {
		return nil, err
	}
	c := &Clients{Gate: load.NewGate(), conns: make([]*grpc.ClientConn, n)}
	if err := load.Prepare(ctx, n, func(ctx context.Context, i int) (err error) {
		c.conns[i], err = load.Connect(ctx, address, config)
		return err
	}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// clientTLS has one certificate for all clients, since it plays no part after the handshake.
func clientTLS(keys identity.Keys) (*tls.Config, error) {
	authority, err := keys.Authority(identity.NodesCA)
	if err != nil {
		return nil, err
	}
	text, err := identity.NewKeyText()
	if err != nil {
		return nil, err
	}
	key, err := identity.DecodeKey(text)
	if err != nil {
		return nil, err
	}
	der, err := authority.Issue(key.Public(), identity.Client("floor", "", time.Now().Add(identity.Year)))
	return identity.PinnedTLS(identity.Pin(authority.Certificate), tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}), err
}

// Start has the server send each client a task at each of its turns, until stop.
func (c *Clients) Start(ctx context.Context, turns load.Spread, fail func(error)) (stop func()) {
	result := wrapperspb.Bytes(make([]byte, resultSize))
	return load.Start(ctx, len(c.conns), fail, func(ctx context.Context, i int) error {
		// The product takes in returning nodes a batch at a time, so their due times fall in steps.
		// Tasks that leave together cost less, and the floor must have the same advantage.
		first := turns.Turn(i, len(c.conns)).Truncate(batch.Linger)
		return fmt.Errorf("floor: %w", c.run(ctx, c.conns[i], first, turns.Period, result))
	})
}

func (c *Clients) run(ctx context.Context, conn *grpc.ClientConn, first time.Time, period time.Duration, result *wrapperspb.BytesValue) error {
	stream, err := conn.NewStream(ctx, description(), "/"+service+"/"+method)
	if err != nil {
		return err
	}
	// A failed send ends the stream, and the next receive says why.
	_ = stream.SendMsg(timestamppb.New(first))
	_ = stream.SendMsg(durationpb.New(period))
	for answered := 0; ; answered++ {
		if err := stream.RecvMsg(new(wrapperspb.BytesValue)); err != nil {
			return err
		}
		if !c.Gate.Pass(ctx, answered) {
			return ctx.Err()
		}
		_ = stream.SendMsg(result)
		if err := stream.RecvMsg(new(emptypb.Empty)); err != nil {
			return err
		}
		c.Gate.Acknowledged()
	}
}

// Round is the wall time in which each client, started with no turns, sends a result and gets its ack
// and its next task.
func (c *Clients) Round(ctx context.Context) (time.Duration, error) {
	await := func(tasks int) error {
		return load.Reach(ctx, "tasks from the floor", tasks, func() (int, error) { return c.Gate.Counts().Arrived, nil })
	}
	inHand := c.Gate.Counts().Sent + len(c.conns)
	if err := await(inHand); err != nil {
		return 0, err
	}
	started := time.Now()
	c.Gate.Allow(1, 0)
	err := await(inHand + len(c.conns))
	return c.Gate.Counts().LastArrival.Sub(started), err
}

// Close closes the connections.
func (c *Clients) Close() {
	for _, conn := range c.conns {
		if conn != nil {
			_ = conn.Close() // it fails only if it is closed already
		}
	}
}
