package api

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	resultsv1 "github.com/muster/muster/gen/muster/results/v1"
	"github.com/muster/muster/internal/access"
	"github.com/muster/muster/internal/apierr"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/paging"
	"github.com/muster/muster/services/results/internal/history"
	"github.com/muster/muster/services/results/internal/router"
)

// Destinations is the DestinationService.
type Destinations struct {
	resultsv1.UnimplementedDestinationServiceServer
	Router  *router.Router
	History *history.History
	Catalog *catalog.Catalog
	Log     *slog.Logger
}

// CreateDestination implements the API.
func (d *Destinations) CreateDestination(ctx context.Context, req *resultsv1.CreateDestinationRequest) (*resultsv1.CreateDestinationResponse, error) {
	added, err := d.Router.Add(ctx, history.Destination{
		Name: req.GetDestination().GetName(), URL: req.GetDestination().GetUrl(), RequestID: req.GetRequestId(),
		ManagedBy: req.GetDestination().GetManagedBy(),
	}, req.GetValidateOnly())
	if err != nil {
		return nil, err
	}
	if !req.GetValidateOnly() {
		d.Log.InfoContext(ctx, "destination created", "destination", added.Name, "user", access.Caller(ctx).Name)
	}
	return &resultsv1.CreateDestinationResponse{Destination: show(added)}, nil
}

// GetDestination implements the API.
func (d *Destinations) GetDestination(ctx context.Context, req *resultsv1.GetDestinationRequest) (*resultsv1.GetDestinationResponse, error) {
	found, err := d.Router.Find(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	shown := show(found)
	shown.Backlog, err = d.History.Backlog(ctx, found)
	return &resultsv1.GetDestinationResponse{Destination: shown}, err
}

// ListDestinations implements the API.
func (d *Destinations) ListDestinations(ctx context.Context, req *resultsv1.ListDestinationsRequest) (*resultsv1.ListDestinationsResponse, error) {
	all, err := d.History.Destinations(ctx)
	if err != nil {
		return nil, err
	}
	var failed error
	page, next, err := paging.Page("destinations1", req, func(after string) iter.Seq2[string, *resultsv1.Destination] {
		return func(yield func(string, *resultsv1.Destination) bool) {
			for _, stored := range all {
				if stored.Name <= after {
					continue
				}
				shown := show(stored)
				if shown.Backlog, failed = d.History.Backlog(ctx, stored); failed != nil || !yield(stored.Name, shown) {
					return
				}
			}
		}
	})
	return &resultsv1.ListDestinationsResponse{Destinations: page, NextPageToken: next}, cmp.Or(failed, err)
}

// DeleteDestination implements the API.
func (d *Destinations) DeleteDestination(ctx context.Context, req *resultsv1.DeleteDestinationRequest) (*resultsv1.DeleteDestinationResponse, error) {
	found, err := d.Router.Find(ctx, req.GetName())
	if err == nil && !req.GetForce() {
		err = d.checkUnused(ctx, found)
	}
	if err != nil {
		return nil, err
	}
	if err := d.Router.Remove(ctx, req.GetName()); err != nil {
		return nil, err
	}
	d.Log.InfoContext(ctx, "destination deleted", "destination", req.GetName(), "user", access.Caller(ctx).Name)
	return new(resultsv1.DeleteDestinationResponse), nil
}

func (d *Destinations) checkUnused(ctx context.Context, destination history.Destination) error {
	name := destination.Name
	backlog, err := d.History.Backlog(ctx, destination)
	if err != nil {
		return err
	}
	feeding, err := d.Catalog.Unended(ctx, func(s *catalog.Schedule) bool { return slices.Contains(s.GetDestinations(), name) })
	if err != nil {
		return err
	}
	if len(feeding) > 0 {
		return apierr.New(codes.FailedPrecondition, "DESTINATION_IN_USE",
			"destination %s gets the results of %.500s; delete it anyway with --force", name, strings.Join(feeding, ", "))
	}
	if backlog > 0 {
		return apierr.New(codes.FailedPrecondition, "DESTINATION_IN_USE",
			"destination %s has yet to receive %d results; delete it anyway with --force", name, backlog)
	}
	return nil
}

func show(d history.Destination) *resultsv1.Destination {
	return &resultsv1.Destination{Name: d.Name, Url: d.URL, CreateTime: timestamppb.New(d.Created.Time()), LastError: d.Failure, ManagedBy: d.ManagedBy}
}
