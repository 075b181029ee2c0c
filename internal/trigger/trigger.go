// Package trigger is the arithmetic of when rounds are. It reads no clock.
package trigger

import (
	"math"
	"time"
)

// Instant is a time in Unix milliseconds.
type Instant int64

// Never is later than every time, and leaves room to add any duration to it.
const Never Instant = math.MaxInt64 / 2

// None is earlier than every time.
const None = -Never

// At rounds t down to the millisecond.
func At(t time.Time) Instant { return Instant(t.UnixMilli()) }

// Time gives the instant in UTC.
func (i Instant) Time() time.Time { return time.UnixMilli(int64(i)).UTC() }

// Add moves the instant by the whole milliseconds of d.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d.Milliseconds()) }

// Sub is the time from earlier to i, or the longest duration if it is more than that.
func (i Instant) Sub(earlier Instant) time.Duration {
	const longest = Instant(math.MaxInt64 / time.Millisecond)
	return time.Duration(min(i-earlier, longest)) * time.Millisecond
}
