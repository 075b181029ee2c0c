package roster

import (
	"context"
	"net/netip"
	"slices"

	"google.golang.org/grpc/peer"

	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	"github.com/muster/muster/internal/nodelink"
	"github.com/muster/muster/internal/trigger"
	"github.com/muster/muster/internal/zones"
)

// maxOffset is beyond any zone's, in seconds.
const maxOffset = 18 * 3600

// Place is where a node is, as its record has it.
type Place struct {
	Zone      string
	Addresses []string
}

// PlaceOf keeps what makes sense of a node's word. ctx is that of the node's call.
func PlaceOf(ctx context.Context, said *agentv1.Whereabouts) (p Place) {
	if _, err := zones.Load(said.GetZone()); err == nil {
		p.Zone = said.GetZone()
	} else if offset := int(said.GetUtcOffset()); offset != 0 && -maxOffset <= offset && offset <= maxOffset {
		p.Zone = zones.Offset(offset)
	}
	add := func(address netip.Addr) { p.Addresses = append(p.Addresses, address.Unmap().WithZone("").String()) }
	for _, text := range said.GetAddresses() {
		if address, err := netip.ParseAddr(text); err == nil && len(p.Addresses) < nodelink.MaxAddresses {
			add(address)
		}
	}
	if caller, ok := peer.FromContext(ctx); ok && len(p.Addresses) == 0 {
		if from, err := netip.ParseAddrPort(caller.Addr.String()); err == nil {
			add(from.Addr())
		}
	}
	slices.Sort(p.Addresses)
	p.Addresses = slices.Compact(p.Addresses)
	return p
}

// Is reports whether a record has this place.
func (p Place) Is(node *nodev1.Node) bool {
	return p.Zone == node.GetZone() && slices.Equal(p.Addresses, node.GetAddresses())
}

// Move is an Edit.
func (p Place) Move(node *nodev1.Node, now trigger.Instant) error {
	if !slices.Equal(p.Addresses, node.GetAddresses()) {
		node.Changes.AddressesMs = int64(now)
	}
	node.Zone, node.Addresses = p.Zone, p.Addresses
	return nil
}
