package cli

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	priorityv1 "github.com/muster/muster/gen/muster/priority/v1"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/priorities"
	"github.com/muster/muster/internal/resource"
)

// storedGroup is the answer to a create or an update.
type storedGroup interface {
	GetGroup() *priorityv1.Group
	GetWarnings() []string
}

func (c *call) reportGroup(response storedGroup, dryRun bool) error {
	c.warn(response.GetWarnings())
	c.noteDryRun(dryRun)
	return c.printGroup(response.GetGroup())
}

func groupCreateCommand(client *client) *cobra.Command {
	var f groupFlags
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Add a group of users who share a base priority and policies",
		Example: `  muster group create responders --base-priority 500 --user ana=10 --user bob
  muster group create inventory --user cmdb --queued 10/5s --scheduled 1/10s --limit 50
  muster group create nightly --user batch --daily "6:30 PM=+100,limit=80" --daily 6:00=0`,
		Args: command.Args(1, 1),
		RunE: client.run(func(ctx context.Context, c *call, args []string) error {
			g := &resource.Group{Name: args[0]}
			if err := f.edit(g); err != nil {
				return err
			}
			created, err := c.priorities().CreateGroup(ctx, &priorityv1.CreateGroupRequest{Group: g.Message(), RequestId: rand.Text(), ValidateOnly: f.dryRun})
			if err != nil {
				return err
			}
			return c.reportGroup(created, f.dryRun)
		}),
	}
	f.add(cmd.Flags())
	return cmd
}

func groupUpdateCommand(client *client) *cobra.Command {
	var f groupFlags
	cmd := &cobra.Command{
		Use:   "update NAME",
		Short: "Change a group, also for work that is waiting",
		Long: `Change a group, also for work that is waiting. What no flag names stays as it is.

--user adds a user or sets their extra priority. --queued, --scheduled and --limit edit the group's
only standard policy. --standard replaces all standard policies, and --daily all daily changes; each
takes none to remove them.`,
		Example: "  muster group update responders --user cy=5 --remove-user bob\n  muster group update default --limit 2000 --daily none",
		Args:    command.Args(1, 1),
		RunE: client.run(func(ctx context.Context, c *call, args []string) error {
			if !f.any() {
				return errors.New("nothing to change: give a flag such as --base-priority or --user")
			}
			found, err := c.priorities().GetGroup(ctx, &priorityv1.GetGroupRequest{Name: args[0]})
			if err != nil {
				return err
			}
			g := resource.GroupOf(found.GetGroup())
			if err := f.edit(g); err != nil {
				return err
			}
			wanted := g.Message()
			wanted.Etag = found.GetGroup().GetEtag()
			updated, err := c.priorities().UpdateGroup(ctx, &priorityv1.UpdateGroupRequest{
				Group: wanted, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"base_priority", "users", "policies"}}, ValidateOnly: f.dryRun,
			})
			if err != nil {
				return err
			}
			return c.reportGroup(updated, f.dryRun)
		}),
	}
	f.add(cmd.Flags())
	cmd.Flags().StringSliceVar(&f.leaving, "remove-user", nil, "the `name` of a user who is to fall in the default group; may be repeated")
	return cmd
}

func groupDeleteCommand(client *client) *cobra.Command {
	var dryRun bool
	cmd := forEachCommand(client, "delete NAME...", "Remove groups, whose users fall in the default group; that one returns to how it began",
		func(ctx context.Context, c *call, name string) error {
			if dryRun {
				return c.tryDeletingGroup(ctx, name)
			}
			if _, err := c.priorities().DeleteGroup(ctx, &priorityv1.DeleteGroupRequest{Name: name}); err != nil {
				return err
			}
			if name == priorities.DefaultGroup {
				c.notef("The group %s is again as it began.", name)
			} else {
				c.notef("Deleted %s.", name)
			}
			return nil
		})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check that they can be deleted, but keep them")
	return cmd
}

// tryDeletingGroup makes up for a deletion having no validate_only.
func (c *call) tryDeletingGroup(ctx context.Context, name string) error {
	if _, err := c.priorities().GetGroup(ctx, &priorityv1.GetGroupRequest{Name: name}); err != nil {
		return err
	}
	_, err := c.priorities().ApplyConfig(ctx, &priorityv1.ApplyConfigRequest{DeleteGroups: []string{name}, ValidateOnly: true})
	if err == nil {
		c.notef("Dry run: %s can be deleted, and was not.", name)
	}
	return err
}
