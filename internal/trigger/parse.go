package trigger

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxText is longer than a pattern that lists every value of every field.
const maxText = 1024

// field is a part of a date or time, as a list of values and ranges names it.
type field struct {
	name      string
	low, high int
	// names stand for the values from low on, in full or by their first three letters or more.
	names string
}

var (
	minuteField  = field{name: "minute", high: 59}
	hourField    = field{name: "hour", high: 23}
	dayField     = field{name: "day of the month", low: 1, high: 31}
	monthField   = field{"month", 1, 12, "january february march april may june july august september october november december"}
	weekdayField = field{"day of the week", 0, 7, "sunday monday tuesday wednesday thursday friday saturday"}
)

func (f field) value(text string) (int, error) {
	names := strings.Fields(f.names)
	if i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, text) }); i >= 0 && len(text) >= 3 {
		return f.low + i, nil
	}
	if n, err := strconv.ParseUint(text, 10, 8); err == nil && int(n) >= f.low && int(n) <= f.high {
		return int(n), nil
	}
	if len(names) > 0 {
		return 0, fmt.Errorf("%.40q is no %s: write %d to %d, or a name such as %.3s", text, f.name, f.low, f.high, names[1])
	}
	return 0, fmt.Errorf("%.40q is no %s: write %d to %d", text, f.name, f.low, f.high)
}

// parse reads a list such as 1,5-8,*/15. A range may wrap around, as fri-mon does.
func (f field) parse(text string) (values set, err error) {
	cycle := f.high - f.low + 1
	if f == weekdayField {
		cycle = 7 // both 0 and 7 are Sunday
	}
	for part := range strings.SplitSeq(text, ",") {
		span, stepText, stepped := strings.Cut(part, "/")
		from, to, step := f.low, f.high, 1
		if stepped {
			if step, err = strconv.Atoi(stepText); err != nil || step < 1 || step > cycle {
				return 0, fmt.Errorf("the step in %.40q must be from 1 to %d", part, cycle)
			}
		}
		if fromText, toText, ranged := strings.Cut(span, "-"); span != "*" {
			if from, err = f.value(fromText); err == nil && ranged {
				to, err = f.value(toText)
			} else if !stepped {
				to = from
			}
			if err != nil {
				return 0, err
			}
		}
		if to < from {
			to += cycle
		}
		for n := from; n <= to; n += step {
			values |= 1 << (f.low + (n-f.low)%cycle)
		}
	}
	return values, nil
}

func words(text string) ([]string, error) {
	if len(text) > maxText {
		return nil, fmt.Errorf("it has over %d bytes", maxText)
	}
	return strings.Fields(strings.ToLower(text)), nil
}

// ParseClock reads a time of day such as 13:00, 13:00:30, 1:00 PM or 1pm, as the time after midnight.
func ParseClock(text string) (time.Duration, error) {
	bare := strings.ToUpper(strings.Join(strings.Fields(text), ""))
	for _, layout := range []string{"15:04", "15:04:05", "3:04PM", "3:04:05PM", "3PM"} {
		if t, err := time.Parse(layout, bare); err == nil && t.Nanosecond() == 0 {
			return time.Duration(t.Hour()*3600+t.Minute()*60+t.Second()) * time.Second, nil
		}
	}
	return 0, fmt.Errorf("%.40q is no time of day: write 13:00, 13:00:30 or 1:00 PM", text)
}

// ParseDaily reads a time of day.
func ParseDaily(text string) (*Pattern, error) {
	clock, err := ParseClock(text)
	return Daily(clock), err
}

// Daily has a time after each midnight.
func Daily(clock time.Duration) *Pattern {
	return &Pattern{months: all, days: all, weekdays: all, times: []int64{int64(clock / time.Second)}}
}

// ParseWeekly reads days of the week and a time of day, such as "mon-fri 09:00".
func ParseWeekly(text string) (*Pattern, error) {
	p, weekdays, err := parseDays(text, weekdayField, `"mon 13:00" or "mon-fri 09:00"`)
	if err == nil {
		p.weekdays = weekdays
	}
	return p, err
}

// ParseMonthly reads days of the month and a time of day, such as "31 13:00".
func ParseMonthly(text string) (*Pattern, error) {
	p, days, err := parseDays(text, dayField, `"31 13:00" or "1,15 06:00"`)
	if err == nil {
		p.days, p.clamp = days, true
	}
	return p, err
}

func parseDays(text string, f field, example string) (*Pattern, set, error) {
	parts, err := words(strings.ReplaceAll(text, ", ", ","))
	if err != nil {
		return nil, 0, err
	}
	if len(parts) < 2 {
		return nil, 0, fmt.Errorf("write a %s and a time of day, such as %s", f.name, example)
	}
	days, err := f.parse(parts[0])
	if err != nil {
		return nil, 0, err
	}
	p, err := ParseDaily(strings.Join(parts[1:], " "))
	return p, days, err
}

func expandMacro(name string) (string, error) {
	switch name {
	case "@hourly":
		return "0 * * * *", nil
	case "@daily", "@midnight":
		return "0 0 * * *", nil
	case "@weekly":
		return "0 0 * * 0", nil
	case "@monthly":
		return "0 0 1 * *", nil
	case "@yearly", "@annually":
		return "0 0 1 1 *", nil
	}
	return "", fmt.Errorf("there is no %.40s: write @hourly, @daily, @weekly, @monthly or @yearly", name)
}

// ParseCron reads five fields, or a macro such as @daily. It refuses what can never fire.
func ParseCron(text string) (*Pattern, error) {
	parts, err := words(text)
	if err == nil && len(parts) == 1 && parts[0][0] == '@' {
		text, err = expandMacro(parts[0])
		parts = strings.Fields(text)
	}
	if err != nil {
		return nil, err
	}
	if len(parts) != 5 {
		return nil, fmt.Errorf("it has %d fields and needs five: minute, hour, day of the month, month and day of the week", len(parts))
	}
	var sets [5]set
	for i, f := range []field{minuteField, hourField, dayField, monthField, weekdayField} {
		if sets[i], err = f.parse(parts[i]); err != nil {
			return nil, err
		}
	}
	p := &Pattern{
		days: sets[2], months: sets[3], weekdays: sets[4],
		eitherDay: parts[2] != "*" && parts[4] != "*",
		twice:     strings.ContainsAny(parts[0]+parts[1], "*/-"),
	}
	for minute := range 24 * 60 {
		if sets[1].has(minute/60) && sets[0].has(minute%60) {
			p.times = append(p.times, int64(minute)*60)
		}
	}
	const fourYears = (4*365 + 1) * secondsPerDay // from 1970, so with a 29 February
	if _, ok := p.first(0, fourYears); !ok {
		return nil, errors.New("it would never fire, since none of its months has such a day")
	}
	return p, nil
}
