// Package api serves muster.priority.v1.
package api

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/access"
	"github.com/muster/muster/internal/apierr"
	"github.com/muster/muster/internal/catalog"
	"github.com/muster/muster/internal/fieldmask"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/services/priority/internal/lead"
)

// maxConfig leaves room in a message of the bucket.
const maxConfig = 768 << 10

// Priorities is the PriorityService.
type Priorities struct {
	priorityv1.UnsafePriorityServiceServer
	Config  *priorities.Published
	Catalog *catalog.Catalog
	Leader  *lead.Leader
	Log     *slog.Logger
}

// read is the complete config as it is now.
func (p *Priorities) read(ctx context.Context) (*priorityv1.Config, error) {
	config, err := p.Config.Get(ctx, priorities.Key)
	return priorities.Complete(config), err
}

// change edits the complete config, and returns it as it then is. An edit puts the groups that it
// changes last, so that a refusal names them and not those that they clash with.
func (p *Priorities) change(ctx context.Context, dryRun bool, edit func(*priorityv1.Config) error) (next *priorityv1.Config, err error) {
	_, err = p.Config.Change(ctx, priorities.Key, func(present *priorityv1.Config) (*priorityv1.Config, error) {
		next = priorities.Complete(present)
		if err := edit(next); err != nil {
			return nil, err
		}
		if _, err := priorities.Compile(next); err != nil {
			return nil, apierr.Invalid("INVALID_POLICY", "%v", err)
		}
		if next = priorities.Complete(next); proto.Size(next) > maxConfig {
			return nil, apierr.Invalid("INVALID_POLICY", "groups: together they may have at most %d KiB", maxConfig>>10)
		}
		if dryRun || proto.Equal(next, priorities.Complete(present)) {
			return nil, nil
		}
		p.Log.InfoContext(ctx, "priorities changed", "user", access.Caller(ctx).Name)
		return next, nil
	})
	return next, err
}

// etag is that of a group or of the settings, as they are stored.
func etag(stored proto.Message) string {
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(stored) // it was decoded, so it encodes
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

func checkEtag(given string, stored proto.Message, what string) error {
	if given != "" && given != etag(stored) {
		return apierr.New(codes.Aborted, "STALE_ETAG", "%s has changed since it was read: try again", what)
	}
	return nil
}

func showSettings(config *priorityv1.Config) *priorityv1.Settings {
	shown := proto.CloneOf(config.GetSettings())
	if shown != nil {
		shown.Etag = etag(shown)
	}
	return shown
}

// GetSettings implements the API.
func (p *Priorities) GetSettings(ctx context.Context, _ *priorityv1.GetSettingsRequest) (*priorityv1.GetSettingsResponse, error) {
	config, err := p.read(ctx)
	return &priorityv1.GetSettingsResponse{Settings: showSettings(config)}, err
}

func settingsFields() []string {
	return []string{"budget", "untouchable_priority", "live_query_priority", "max_preemptions"}
}

func setSettings(config *priorityv1.Config, asked *priorityv1.Settings, mask []string) error {
	if err := checkEtag(asked.GetEtag(), config.GetSettings(), "the priority settings"); err != nil {
		return err
	}
	return fieldmask.Copy(config.GetSettings(), asked, mask, settingsFields())
}

// UpdateSettings implements the API.
func (p *Priorities) UpdateSettings(ctx context.Context, req *priorityv1.UpdateSettingsRequest) (*priorityv1.UpdateSettingsResponse, error) {
	config, err := p.change(ctx, req.GetValidateOnly(), func(config *priorityv1.Config) error {
		return setSettings(config, req.GetSettings(), req.GetUpdateMask().GetPaths())
	})
	return &priorityv1.UpdateSettingsResponse{Settings: showSettings(config)}, err
}

// ApplyConfig implements the API.
func (p *Priorities) ApplyConfig(ctx context.Context, req *priorityv1.ApplyConfigRequest) (*priorityv1.ApplyConfigResponse, error) {
	config, err := p.change(ctx, req.GetValidateOnly(), func(config *priorityv1.Config) error {
		going := map[string]bool{}
		for _, name := range req.GetDeleteGroups() {
			going[name] = true
		}
		var coming []*priorityv1.Group
		for _, asked := range req.GetGroups() {
			if err := checkEtag(asked.GetEtag(), group(config, asked.GetName()), "group "+asked.GetName()); err != nil {
				return err
			}
			going[asked.GetName()], coming = true, append(coming, bare(asked))
		}
		config.Groups = append(slices.DeleteFunc(config.Groups, func(g *priorityv1.Group) bool { return going[g.GetName()] }), coming...)
		if req.GetSettings() == nil {
			return nil
		}
		return setSettings(config, req.GetSettings(), settingsFields())
	})
	response := new(priorityv1.ApplyConfigResponse)
	for _, asked := range req.GetGroups() {
		if err == nil {
			response.Warnings = append(response.Warnings, priorities.Warnings(asked, config.GetSettings())...)
		}
	}
	return response, err
}
