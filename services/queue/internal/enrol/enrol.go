// Package enrol turns join tokens into nodes.
package enrol

import (
	"bytes"
	"context"
	"crypto/x509"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	"github.com/muster/muster/internal/apierr"
	"github.com/muster/muster/internal/fleet"
	"github.com/muster/muster/internal/identity"
	"github.com/muster/muster/internal/ids"
	"github.com/muster/muster/internal/labels"
	"github.com/muster/muster/services/queue/internal/roster"
)

const (
	maxName = 253
	maxOS   = 32
	// certificateLife is long because an agent does not renew its certificate.
	certificateLife = 10 * identity.Year
)

// Desk enrols devices.
type Desk struct {
	Tokens    *Tokens
	Fleet     *fleet.Fleet
	Authority *identity.Authority
	Log       *slog.Logger
}

// Enrol implements the API.
func (d *Desk) Enrol(ctx context.Context, req *agentv1.EnrolRequest) (*agentv1.EnrolResponse, error) {
	response, err := d.enrol(ctx, req)
	return response, apierr.Translate(err)
}

func (d *Desk) enrol(ctx context.Context, req *agentv1.EnrolRequest) (*agentv1.EnrolResponse, error) {
	terms, err := d.Tokens.find(ctx, req.GetSecret())
	if err != nil {
		return nil, err
	}
	request, err := check(req)
	if err != nil {
		return nil, err
	}
	// The id derives from the key, so a device that missed the answer gets the same node again.
	digest := identity.KeyDigest(request.RawSubjectPublicKeyInfo)
	id := ids.Derive[ids.Node](string(digest))
	node, err := d.Fleet.Get(ctx, id.String())
	if err != nil {
		return nil, err
	}
	if node == nil {
		if err := d.Tokens.use(ctx, req.GetSecret(), terms, id); err != nil {
			return nil, err
		}
		if node, err = d.Fleet.Ensure(ctx, id.String(), record(id, digest, req, terms.GetLabels(), roster.PlaceOf(ctx, req.GetWhereabouts()))); err != nil {
			return nil, err
		}
		d.Log.InfoContext(ctx, "node enrolled", "node", node.GetName(), "node_id", id)
	}
	if !bytes.Equal(node.GetKeyDigest(), digest) {
		return nil, apierr.New(codes.AlreadyExists, "NODE_ID_TAKEN", "another node has this key's id: enrol with a new key")
	}
	if fleet.Retired(node) {
		return nil, roster.RetiredError()
	}
	certificate, err := d.Authority.Issue(request.PublicKey, identity.Client(id.String(), "", time.Now().Add(certificateLife)))
	if err != nil {
		return nil, err
	}
	return &agentv1.EnrolResponse{NodeId: id.String(), Certificate: certificate, CaCertificate: d.Authority.Certificate.Raw}, nil
}

func check(req *agentv1.EnrolRequest) (*x509.CertificateRequest, error) {
	if name := req.GetName(); strings.TrimSpace(name) == "" || !printable(name, maxName) {
		return nil, apierr.Invalid("INVALID_FIELD", "a node's name must be 1 to %d bytes of printable text", maxName)
	}
	if !printable(req.GetOs(), maxOS) {
		return nil, apierr.Invalid("INVALID_FIELD", "a node's OS must be at most %d bytes of printable text", maxOS)
	}
	if err := labels.Check(req.GetLabels()); err != nil {
		return nil, apierr.Invalid("INVALID_FIELD", "%v", err)
	}
	request, err := identity.ParseRequest(req.GetCertificateRequest())
	if err != nil {
		return nil, apierr.Invalid("INVALID_FIELD", "%v", err)
	}
	return request, nil
}

func printable(text string, maxBytes int) bool {
	return len(text) <= maxBytes && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

func record(id ids.Node, digest []byte, req *agentv1.EnrolRequest, granted map[string]string, place roster.Place) *nodev1.Node {
	node := &nodev1.Node{
		Id:        id.String(),
		Name:      req.GetName(),
		Labels:    map[string]string{},
		Os:        req.GetOs(),
		EnrolTime: timestamppb.New(time.Now().Truncate(time.Millisecond)),
		KeyDigest: digest,
		Zone:      place.Zone,
		Addresses: place.Addresses,
	}
	maps.Copy(node.Labels, req.GetLabels())
	maps.Copy(node.Labels, granted)
	node.ClaimedLabels = slices.DeleteFunc(slices.Sorted(maps.Keys(req.GetLabels())), func(key string) bool {
		_, ok := granted[key]
		return ok
	})
	return node
}
