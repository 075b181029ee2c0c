package rig

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"
)

// Link relays TCP between agents and a server, and can hold back either direction. That stops a run
// at a chosen step, which no kill could be timed to hit.
type Link struct {
	// Address is for the agent's --server.
	Address          string
	ToServer, ToNode Valve
}

// Valve is one direction of a link. It starts open.
type Valve struct {
	mu       sync.Mutex
	released chan struct{} // nil while it is open
}

// Hold keeps back all bytes from now on. They are lost if either end hangs up meanwhile.
func (v *Valve) Hold() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.released = make(chan struct{})
}

// Release lets bytes pass again after Hold.
func (v *Valve) Release() {
	v.mu.Lock()
	defer v.mu.Unlock()
	close(v.released)
	v.released = nil
}

// NewLink relays until the test ends, to the first of the servers that takes the connection.
func NewLink(t testing.TB, servers ...string) *Link {
	t.Helper()
	ctx := t.Context()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Address: listener.Addr().String()}
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			node, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { l.relay(ctx, node, servers) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	return l
}

func (l *Link) relay(ctx context.Context, node net.Conn, addresses []string) {
	defer node.Close()
	var server net.Conn
	for ; server == nil; addresses = addresses[1:] {
		if len(addresses) == 0 {
			return
		}
		server, _ = (&net.Dialer{Timeout: time.Minute}).DialContext(ctx, "tcp", addresses[0])
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var pumps sync.WaitGroup
	l.ToServer.pump(ctx, hangUp, &pumps, node, server)
	l.ToNode.pump(ctx, hangUp, &pumps, server, node)
	<-ctx.Done()
	_, _ = node.Close(), server.Close()
	pumps.Wait()
}

// pump reads ahead while the valve is held, so that it notices when the sender hangs up.
func (v *Valve) pump(ctx context.Context, hangUp func(), pumps *sync.WaitGroup, from, to net.Conn) {
	pieces := make(chan []byte, 256)
	pumps.Go(func() {
		defer hangUp()
		for {
			piece := make([]byte, 32<<10)
			n, err := from.Read(piece)
			if err != nil {
				return
			}
			select {
			case pieces <- piece[:n]:
			case <-ctx.Done():
				return
			}
		}
	})
	pumps.Go(func() {
		defer hangUp()
		for {
			select {
			case piece := <-pieces:
				if !v.await(ctx) {
					return
				}
				if _, err := to.Write(piece); err != nil {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	})
}

// await reports false if ctx ends before the valve is open.
func (v *Valve) await(ctx context.Context) bool {
	v.mu.Lock()
	released := v.released
	v.mu.Unlock()
	if released != nil {
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
