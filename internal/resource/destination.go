package resource

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"strings"

	"google.golang.org/grpc/status"

	resultsv1 "github.com/muster/muster/gen/muster/results/v1"
	"github.com/muster/muster/internal/apierr"
	"github.com/muster/muster/internal/resource/strict"
)

const destinationKind = "Destination"

// Destination is the document of a destination.
type Destination struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// Ref implements Resource.
func (d *Destination) Ref() Ref { return Ref{destinationKind, d.Name} }

func (d *Destination) needs() []Ref { return nil }

func (d *Destination) claim() (what, value string) {
	if !isFile(d.URL) {
		return "", ""
	}
	_, file, _ := strings.Cut(d.URL, ":")
	return "file", path.Clean(file)
}

func (d *Destination) check(at strict.Value) []error {
	if d.URL == "" {
		return []error{at.At("url").Errorf("give a url, such as file:out/results.jsonl")}
	}
	return nil
}

func listDestinations(ctx context.Context, conn connection) (all []*stored, _ error) {
	for token := ""; ; {
		page, err := resultsv1.NewDestinationServiceClient(conn).ListDestinations(ctx, &resultsv1.ListDestinationsRequest{PageToken: token})
		if err != nil {
			return nil, err
		}
		for _, m := range page.GetDestinations() {
			all = append(all, &stored{Resource: &Destination{m.GetName(), redact(m.GetUrl())}, managedBy: m.GetManagedBy(), message: m})
		}
		if token = page.GetNextPageToken(); token == "" {
			return all, nil
		}
	}
}

func (d *Destination) put(ctx context.Context, r request) (outcome, error) {
	shown, at := &Destination{d.Name, redact(d.URL)}, r.at.At("url")
	if r.stored != nil {
		// No call is made, so a user who is no admin can apply a file that has destinations.
		if url := r.stored.message.(*resultsv1.Destination).GetUrl(); d.URL != url && d.URL != redact(url) {
			return outcome{}, at.Errorf("its URL differs from the stored %s, and cannot be changed: give the new one another name, "+
				"or first run `muster destination delete %s`", redact(url), d.Name)
		}
		return outcome{after: shown}, nil
	}
	if !isFile(d.URL) && strings.Contains(d.URL, redacted) {
		return outcome{}, at.Errorf("export left secrets out of this URL: put them in place of %s", redacted)
	}
	_, err := resultsv1.NewDestinationServiceClient(r.conn).CreateDestination(ctx, &resultsv1.CreateDestinationRequest{
		Destination: &resultsv1.Destination{Name: d.Name, Url: d.URL, ManagedBy: r.managedBy},
		RequestId:   rand.Text(), ValidateOnly: r.validateOnly,
	})
	if apierr.Reason(err) == "INVALID_DESTINATION" {
		err = at.Errorf("%s", strings.ReplaceAll(status.Convert(err).Message(), d.URL, shown.URL))
	}
	return outcome{after: shown, changed: true}, err
}

func deleteDestination(ctx context.Context, conn connection, s *stored, validateOnly bool) error {
	client, m := resultsv1.NewDestinationServiceClient(conn), s.message.(*resultsv1.Destination)
	if !validateOnly {
		_, err := client.DeleteDestination(ctx, &resultsv1.DeleteDestinationRequest{Name: m.GetName()})
		if apierr.Reason(err) == "DESTINATION_IN_USE" { // whose message offers a --force that apply lacks
			return inUse(m)
		}
		return err
	}
	if m.GetBacklog() > 0 && m.GetLastError() != "" { // one that works will have caught up
		return inUse(m)
	}
	// A deletion has no validate_only, but a creation needs the same role.
	_, err := client.CreateDestination(ctx, &resultsv1.CreateDestinationRequest{Destination: m, ValidateOnly: true})
	return mayDelete(err)
}

func inUse(m *resultsv1.Destination) error {
	return &strict.Error{Message: fmt.Sprintf("--prune cannot delete it while results are on their way to it: "+
		"apply again later, or run `muster destination delete %s --force`", m.GetName())}
}
