// Package wake tells a loop that it has something to look at.
package wake

// Signal holds one wake-up, however many were sent since the loop last received from it.
type Signal chan struct{}

// New makes a signal.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
