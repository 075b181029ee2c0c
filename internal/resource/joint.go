package resource

import (
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/apierr"
)

// joint is a Resource that is stored in one call with all the other joint ones, so that a user can
// move from one group to another.
type joint interface {
	// join adds it to the call if it differs from old, which is nil for one to create.
	join(call *priorityv1.ApplyConfigRequest, old *stored, managedBy string) outcome
}

func (s *step) isJoint() bool {
	_, is := s.Resource.(joint)
	return is
}

// performJointly makes no call if nothing differs, so a user who is no admin can apply such files.
func (p *Plan) performJointly(ctx context.Context, steps []*step, validateOnly bool) (done []Change, refusals []error, failure error) {
	call := &priorityv1.ApplyConfigRequest{ValidateOnly: validateOnly}
	var changing []*step
	for _, s := range steps {
		if s.Action == Delete {
			call.DeleteGroups = append(call.DeleteGroups, s.Name)
		} else if result := s.Resource.(joint).join(call, s.stored, p.options.ManagedBy); result.changed {
			s.After = result.after
		} else {
			s.After, s.Action = result.after, Unchanged
			continue
		}
		changing = append(changing, s)
	}
	if len(changing) == 0 {
		return nil, nil, nil
	}
	response, err := priorityv1.NewPriorityServiceClient(p.conn).ApplyConfig(ctx, call)
	if refused(err) {
		return nil, blameJointly(changing, err), nil
	} else if err != nil {
		return nil, nil, err
	}
	for _, s := range changing {
		s.Warnings = s.own(response.GetWarnings())
		done = append(done, s.Change)
	}
	return done, nil, nil
}

// own picks the server's lines about the step's group, without the name that they begin with.
func (s *step) own(lines []string) (own []string) {
	for _, line := range lines {
		if rest, found := strings.CutPrefix(line, "group "+s.Name+": "); found && s.Kind == groupKind {
			own = append(own, rest)
		}
	}
	return own
}

func blameJointly(steps []*step, err error) (errs []error) {
	message := status.Convert(err).Message()
	if reason := apierr.Reason(err); reason != "INVALID_POLICY" && reason != "STALE_ETAG" {
		for _, s := range steps {
			errs = append(errs, s.blame(err))
		}
		return errs
	}
	for line := range strings.SplitSeq(message, "\n") {
		i := slices.IndexFunc(steps, func(s *step) bool { return s.own([]string{line}) != nil })
		if i < 0 {
			errs = append(errs, errors.New(line))
			continue
		}
		path, problem, _ := strings.Cut(steps[i].own([]string{line})[0], ": ")
		errs = append(errs, steps[i].blame(steps[i].at.Refuse(path, "%s", problem)))
	}
	return errs
}
