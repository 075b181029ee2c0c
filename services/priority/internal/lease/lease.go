// Package lease stores which replica leads, and the one snapshot that only the leader can write.
package lease

import (
	"context"
	"time"
)

// Hold is how a try for the lease came out.
type Hold int

// The outcomes, which hold.lua also returns.
const (
	// Denied: another replica has it.
	Denied Hold = iota
	// Taken: nobody had it, so another may have led since this holder last did.
	Taken
	Kept
)

// Store has the lease and the snapshot.
type Store interface {
	// Hold takes or renews the lease for ttl, or with 0 gives it up. If it is Kept, a snapshot that
	// is not nil is stored in the same step. holder is random, since a counter can go back.
	Hold(ctx context.Context, holder string, ttl time.Duration, snapshot []byte) (Hold, error)
	// Load returns the snapshot, or nil.
	Load(ctx context.Context) ([]byte, error)
	Close() error
}
