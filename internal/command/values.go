package command

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
	"github.com/xhit/go-str2duration/v2"

	"github.com/muster/muster/internal/trigger"
)

// value is a flag that is read by a function.
type value struct {
	set  func(string) error
	show func() string
	kind string
}

func (v value) Set(text string) error { return v.set(strings.TrimSpace(text)) }
func (v value) String() string        { return v.show() }
func (v value) Type() string          { return v.kind }

func noDefault() string { return "" }

// Choice is a flag with a few fixed values.
func Choice[T ~string](into *T, choices ...T) pflag.Value {
	return value{kind: "string", show: func() string { return string(*into) }, set: func(text string) error {
		if *into = T(strings.ToLower(text)); !slices.Contains(choices, *into) {
			return fmt.Errorf("choose one of %v", choices)
		}
		return nil
	}}
}

// Duration is a flag such as 90s, 15m, 10d or 2w. Zero stands for a flag that was not given.
func Duration(into *time.Duration) pflag.Value {
	return value{kind: "duration", show: func() string { return FormatDuration(*into) }, set: func(text string) (err error) {
		if *into, err = ParseDuration(text); err != nil {
			return err
		}
		if *into < time.Second {
			return errors.New("the shortest is 1s")
		}
		return nil
	}}
}

// ParseDuration reads a duration of any length that is not negative.
func ParseDuration(text string) (time.Duration, error) {
	d, err := str2duration.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("write a duration as 90s, 15m, 12h, 10d or 2w")
	}
	return d, nil
}

// FormatDuration writes what ParseDuration reads, with days as the largest unit, and "" for zero.
func FormatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	text := ""
	if d >= day {
		text, d = fmt.Sprintf("%dd", d/day), d%day
	}
	if d > 0 {
		text += str2duration.String(d)
	}
	return text
}

// Size is a flag such as 64MiB, from 1 MiB to most.
func Size(into *int64, most int64) pflag.Value {
	return value{kind: "size", show: func() string { return humanize.IBytes(uint64(*into)) }, set: func(text string) error {
		size, err := humanize.ParseBytes(text)
		if *into = int64(min(size, math.MaxInt64)); err != nil || *into < 1<<20 || *into > most {
			return fmt.Errorf("write a size from 1MiB to %s", humanize.IBytes(uint64(most)))
		}
		return nil
	}}
}

// Labels is a flag of KEY=VALUE pairs, repeated or with commas between.
func Labels(into *map[string]string) pflag.Value {
	*into = map[string]string{}
	return value{kind: "KEY=VALUE", show: noDefault, set: func(text string) error {
		for pair := range strings.SplitSeq(text, ",") {
			key, label, ok := strings.Cut(pair, "=")
			if key, label = strings.TrimSpace(key), strings.TrimSpace(label); !ok {
				return errors.New("write a label as KEY=VALUE")
			}
			if earlier, taken := (*into)[key]; taken && earlier != label {
				return fmt.Errorf("the label %s has two values", key)
			}
			(*into)[key] = label
		}
		return nil
	}}
}

// Time is a flag that ParseTime reads. It is nil if the flag was not given.
func Time(into **time.Time) pflag.Value {
	return value{kind: "time", show: noDefault, set: func(text string) error {
		t, err := ParseTime(text, time.Now())
		*into = &t
		return err
	}}
}

// ParseTime reads RFC 3339, "now", an offset such as +10m, or a date, a time of day or both in the
// zone of now. A time of day alone is its next occurrence.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if offset, ok := strings.CutPrefix(text, "+"); ok {
		if d, err := str2duration.ParseDuration(offset); err == nil {
			return now.Add(d), nil
		}
	}
	clock, clockErr := trigger.ParseClock(text)
	if text = strings.Replace(strings.ToUpper(text), " ", "T", 1); text == "NOW" {
		return now, nil
	}
	if t, hasOffset, ok := ParseDate(text); hasOffset {
		return t, nil
	} else if ok {
		return trigger.Wall(t, now.Location()), nil
	}
	if clockErr == nil {
		today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, time.UTC).Add(clock)
		if t := trigger.Wall(today, now.Location()); !t.Before(now) {
			return t, nil
		}
		return trigger.Wall(today.AddDate(0, 0, 1), now.Location()), nil
	}
	return time.Time{}, errors.New(`write a time as 2027-03-01T13:00:00Z, "2027-03-01 13:00", 13:00 or +10m`)
}

// ParseDate reads the times that do not depend on now: a date, with or without a time of day. One
// that has no offset is given as if in UTC.
func ParseDate(text string) (_ time.Time, hasOffset, ok bool) {
	if text = strings.ToUpper(text); len(text) > len(time.DateOnly) && text[len(time.DateOnly)] == ' ' {
		text = strings.Replace(text, " ", "T", 1)
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, strings.Contains(layout, "Z"), true
		}
	}
	return time.Time{}, false, false
}
