package simulator

import (
	"context"
	"fmt"

	"github.com/muster/muster/bench/load"
	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
	"github.com/muster/muster/internal/identity"
	"github.com/muster/muster/internal/nodelink"
)

const (
	// Racked is how many nodes have a rack, however large the fleet.
	Racked = 100
	racks  = 20

	// enrolConnections are enough to keep a server busy, which takes two calls at a time on each.
	enrolConnections = 32
)

// Name is that of node i. Names sort as their numbers do.
func Name(i int) string { return fmt.Sprintf("simulated-%07d", i) }

// RackTarget is a target that five nodes match, in a fleet of at least Racked.
func RackTarget(i int) string { return "rack=" + rack(i) }

func rack(i int) string { return fmt.Sprint("rack-", i%racks) }

func device(i int) nodelink.Device {
	labels := map[string]string{"site": fmt.Sprint("site-", i%12), "team": fmt.Sprint("team-", i%50)}
	return nodelink.Device{Name: Name(i), OS: "linux", Labels: labels}
}

// EnrolAbsent enrols n nodes that never connect. Each has its own key and call, but they share a few
// connections, as handshakes would take most of the time.
func EnrolAbsent(ctx context.Context, token *agentv1.JoinToken, n int) error {
	clients := make([]agentv1.AgentServiceClient, min(n, enrolConnections))
	for i := range clients {
		conn, err := load.Connect(ctx, token.GetAddress(), identity.PinnedTLS(token.GetCaPin()))
		if err != nil {
			return err
		}
		defer conn.Close()
		clients[i] = agentv1.NewAgentServiceClient(conn)
	}
	return load.Prepare(ctx, n, func(ctx context.Context, i int) error {
		key, err := identity.NewKeyText()
		if err != nil {
			return err
		}
		d := device(i)
		if i < Racked {
			d.Labels["rack"] = rack(i)
		}
		request := &agentv1.EnrolRequest{Secret: token.GetSecret(), Name: d.Name, Os: d.OS, Labels: d.Labels}
		if request.CertificateRequest, err = identity.NewRequest(key); err != nil {
			return err
		}
		_, err = clients[i%len(clients)].Enrol(ctx, request)
		return err
	})
}
