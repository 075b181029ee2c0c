package api

import (
	"context"
	"iter"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/apierr"
	"github.com/muster/muster/internal/fieldmask"
	"github.com/muster/muster/internal/paging"
	"github.com/muster/muster/internal/priorities"
)

// group is nil if there is none of that name.
func group(config *priorityv1.Config, name string) *priorityv1.Group {
	if i := priorities.Find(config, name); i >= 0 {
		return config.GetGroups()[i]
	}
	return nil
}

func errNoGroup(name string) error {
	return apierr.New(codes.NotFound, "GROUP_NOT_FOUND", "there is no group %.200q; `muster group list` shows them", name)
}

// bare is a group as it is stored.
func bare(asked *priorityv1.Group) *priorityv1.Group {
	stored := proto.CloneOf(asked)
	stored.Etag = ""
	return stored
}

func showGroup(stored *priorityv1.Group) *priorityv1.Group {
	shown := proto.CloneOf(stored)
	shown.Etag = etag(stored)
	return shown
}

// CreateGroup implements the API.
func (p *Priorities) CreateGroup(ctx context.Context, req *priorityv1.CreateGroupRequest) (*priorityv1.CreateGroupResponse, error) {
	wanted := bare(req.GetGroup())
	config, err := p.change(ctx, req.GetValidateOnly(), func(config *priorityv1.Config) error {
		if present := group(config, wanted.GetName()); present == nil {
			config.Groups = append(config.Groups, wanted)
		} else if req.GetRequestId() == "" || !proto.Equal(present, wanted) {
			return apierr.New(codes.AlreadyExists, "GROUP_EXISTS", "there is already a group %s: update it instead", wanted.GetName())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &priorityv1.CreateGroupResponse{Group: showGroup(wanted), Warnings: priorities.Warnings(wanted, config.GetSettings())}, nil
}

// GetGroup implements the API.
func (p *Priorities) GetGroup(ctx context.Context, req *priorityv1.GetGroupRequest) (*priorityv1.GetGroupResponse, error) {
	config, err := p.read(ctx)
	if err != nil {
		return nil, err
	}
	found := group(config, req.GetName())
	if found == nil {
		return nil, errNoGroup(req.GetName())
	}
	return &priorityv1.GetGroupResponse{Group: showGroup(found)}, nil
}

// ListGroups implements the API.
func (p *Priorities) ListGroups(ctx context.Context, req *priorityv1.ListGroupsRequest) (*priorityv1.ListGroupsResponse, error) {
	config, err := p.read(ctx)
	if err != nil {
		return nil, err
	}
	page, next, err := paging.Page("groups1", req, func(after string) iter.Seq2[string, *priorityv1.Group] {
		return func(yield func(string, *priorityv1.Group) bool) {
			for _, g := range config.GetGroups() {
				if g.GetName() > after && !yield(g.GetName(), showGroup(g)) {
					return
				}
			}
		}
	})
	return &priorityv1.ListGroupsResponse{Groups: page, NextPageToken: next}, err
}

// UpdateGroup implements the API.
func (p *Priorities) UpdateGroup(ctx context.Context, req *priorityv1.UpdateGroupRequest) (*priorityv1.UpdateGroupResponse, error) {
	asked := req.GetGroup()
	config, err := p.change(ctx, req.GetValidateOnly(), func(config *priorityv1.Config) error {
		present := group(config, asked.GetName())
		if present == nil {
			return errNoGroup(asked.GetName())
		}
		if err := checkEtag(asked.GetEtag(), present, "group "+asked.GetName()); err != nil {
			return err
		}
		config.Groups = append(slices.DeleteFunc(config.Groups, func(g *priorityv1.Group) bool { return g == present }), present)
		return fieldmask.Copy(present, asked, req.GetUpdateMask().GetPaths(), []string{"base_priority", "users", "policies", "managed_by"})
	})
	if err != nil {
		return nil, err
	}
	updated := group(config, asked.GetName())
	return &priorityv1.UpdateGroupResponse{Group: showGroup(updated), Warnings: priorities.Warnings(updated, config.GetSettings())}, nil
}

// DeleteGroup implements the API.
func (p *Priorities) DeleteGroup(ctx context.Context, req *priorityv1.DeleteGroupRequest) (*priorityv1.DeleteGroupResponse, error) {
	_, err := p.change(ctx, false, func(config *priorityv1.Config) error {
		i := priorities.Find(config, req.GetName())
		if i < 0 {
			return errNoGroup(req.GetName())
		}
		config.Groups = slices.Delete(config.Groups, i, i+1)
		return nil
	})
	return new(priorityv1.DeleteGroupResponse), err
}
