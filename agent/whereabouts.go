package agent

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/thlib/go-timezone-local/tzlocal"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
	"github.com/muster/muster/internal/nodelink"
	"github.com/muster/muster/internal/retry"
)

// moveCheck is how soon the agent notices that it has moved. A laptop often sets its zone only
// after it has connected.
const moveCheck = 5 * time.Minute

// whereabouts leaves out what cannot be read, and the server then goes by what it has.
func whereabouts() *agentv1.Whereabouts {
	_, offset := time.Now().Zone()
	place := &agentv1.Whereabouts{UtcOffset: int32(offset)}
	place.Zone, _ = tzlocal.RuntimeTZ()
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			place.Addresses = append(place.Addresses, network.IP.String())
		}
	}
	slices.Sort(place.Addresses)
	place.Addresses = place.Addresses[:min(len(place.Addresses), nodelink.MaxAddresses)]
	return place
}

// awaitMove returns true once the device is no longer where it was, or false when ctx ends.
func awaitMove(ctx context.Context, was *agentv1.Whereabouts) bool {
	for retry.Pause(ctx, moveCheck) {
		if !proto.Equal(whereabouts(), was) {
			return true
		}
	}
	return false
}
