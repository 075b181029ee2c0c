package nodelink

import (
	"context"

	agentv1 "github.com/muster/muster/gen/muster/agent/v1"
	"github.com/muster/muster/internal/identity"
)

// Device is what a device says of itself when it enrols.
type Device struct {
	Name        string
	OS          string
	Labels      map[string]string
	Whereabouts *agentv1.Whereabouts
}

// Enrol trades a join token for a certificate of key. It is safe to repeat with the same key.
func Enrol(ctx context.Context, token *agentv1.JoinToken, key string, device Device) (identity.Credentials, error) {
	request, err := identity.NewRequest(key)
	if err != nil {
		return identity.Credentials{}, err
	}
	conn, err := Dial(token.GetAddress(), identity.PinnedTLS(token.GetCaPin()))
	if err != nil {
		return identity.Credentials{}, err
	}
	defer conn.Close()
	response, err := agentv1.NewAgentServiceClient(conn).Enrol(ctx, &agentv1.EnrolRequest{
		Secret:             token.GetSecret(),
		CertificateRequest: request,
		Name:               device.Name,
		Labels:             device.Labels,
		Os:                 device.OS,
		Whereabouts:        device.Whereabouts,
	})
	if err != nil {
		return identity.Credentials{}, err
	}
	return identity.NewCredentials(response, key), nil
}
