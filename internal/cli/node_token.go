package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/nodelink"
	"github.com/muster/muster/internal/output"
)

func nodeTokenCommand(client *client) *cobra.Command {
	req := new(nodev1.CreateJoinTokenRequest)
	var ttl time.Duration
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a join token, with which devices enrol",
		Args:  command.Args(0, 0),
		RunE: client.run(func(ctx context.Context, c *call, _ []string) error {
			if c.Flags().Changed("uses") && req.GetUses() < 1 {
				return fmt.Errorf("--uses must be at least 1, not %d; leave it out for any number", req.GetUses())
			}
			req.Ttl, req.RequestId = given(ttl), rand.Text()
			created, err := c.nodes().CreateJoinToken(ctx, req)
			if err != nil {
				return err
			}
			if token, err := nodelink.ParseToken(created.GetToken()); err == nil && isLoopback(token.GetAddress()) {
				c.notef("This token leads to %s, so it works only on the server's machine. For others, set the server's "+
					"--node-listen and --node-address.", token.GetAddress())
			}
			if c.format == output.Table {
				_, err := fmt.Fprintln(c.OutOrStdout(), created.GetToken())
				return err
			}
			return c.printOne(struct {
				Token     string  `json:"token"`
				ExpiresAt *string `json:"expires_at"`
			}{created.GetToken(), instant(created.GetExpireTime())})
		}),
	}
	cmd.Flags().Var(command.Duration(&ttl), "ttl", "how long the token works (default 7d)")
	cmd.Flags().Int64Var(&req.Uses, "uses", 0, "how many devices may enrol with it (default: any `number`)")
	cmd.Flags().Var(command.Labels(&req.Labels), "label", "a label for each device that enrols with it")
	return cmd
}

func isLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}
