package importer

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"google.golang.org/grpc"

	"github.com/muster/muster/internal/resource"
)

// Resources are the schedules as `muster apply` has them.
func (r *Result) Resources() (resources []resource.Resource) {
	for _, item := range r.Items {
		resources = append(resources, item.Schedule)
	}
	return resources
}

// Plan compares the schedules with a server's, and changes nothing. Its errors are as those of
// resource.Input.Plan.
func (r *Result) Plan(ctx context.Context, conn grpc.ClientConnInterface, options Options) (*resource.Plan, error) {
	terms := resource.Options{ManagedBy: Manager}
	plan, err := resource.Of(r.Resources()...).Plan(ctx, conn, terms)
	if err != nil {
		return nil, err
	}
	// That plan would replace what is stored. It serves to show what that is.
	found := map[string]resource.Change{}
	for _, change := range plan.Changes() {
		if change.Before != nil {
			found[change.Name] = change
		}
	}
	if len(found) == 0 {
		return plan, nil
	}
	var refusals []error
	wanted := r.Resources()
	for i, item := range r.Items {
		change := found[item.Schedule.Name]
		if stored, exists := change.Before.(*resource.Schedule); exists {
			if wanted[i], err = item.Again(stored, change.ManagedBy, options); err != nil {
				refusals = append(refusals, fmt.Errorf("%s: %w", item.Place, err))
			}
		}
	}
	if len(refusals) > 0 {
		return nil, errors.Join(refusals...)
	}
	if plan, err = resource.Of(wanted...).Plan(ctx, conn, terms); err != nil {
		return nil, err
	}
	for _, change := range plan.Changes() {
		if !reflect.DeepEqual(change.Before, found[change.Name].Before) {
			return nil, fmt.Errorf("someone changed %s meanwhile: import again", change.Ref)
		}
	}
	return plan, nil
}
