package main

import "context"

// idleKiB is the budget of an idle connected node.
const idleKiB = 100

// idleMemory is the server's resident KiB for each connected node with nothing due. It includes the
// node's record, and whatever garbage the Go runtime has not given back.
func (p programs) idleMemory(ctx context.Context, w workload) (found []comparison, err error) {
	err = p.withProduct(ctx, w, func(ctx context.Context, m *product) error {
		if err := m.profiled(func() error { return m.connectIdle(ctx) }); err != nil {
			return err
		}
		usage, err := m.group.Usage()
		found = []comparison{{m.kibPerNode(usage.Resident), idleKiB}}
		return err
	})
	return found, err
}
