package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/resource"
	"github.com/muster/muster/internal/trigger"
)

// setNumber reads base 10 only, where pflag would take 010 for 8.
func setNumber(into **int64, text string) error {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if *into = &n; errors.Is(err, strconv.ErrRange) {
		return errors.New("the number is too far from 0")
	} else if err != nil {
		return fmt.Errorf("%.40q is no whole number", text)
	}
	return nil
}

// appendOrNone adds to a list, which the word none leaves empty but not nil.
func appendOrNone[T any](into *[]T, text string, parse func(string) (T, error)) error {
	if text == "none" {
		*into = []T{}
		return nil
	}
	item, err := parse(text)
	*into = append(*into, item)
	return err
}

// parseRate reads 10/5s, or 0 for none.
func parseRate(text string) (int64, *resource.Duration, error) {
	if text = strings.TrimSpace(text); text == "0" || text == "none" {
		return 0, nil, nil
	}
	number, every, _ := strings.Cut(text, "/")
	var increment *int64
	interval := new(resource.Duration)
	if interval.UnmarshalText([]byte(strings.TrimSpace(every))) != nil {
		return 0, nil, errors.New("write an increment and its interval, such as 10/5s or 1/1m")
	}
	err := setNumber(&increment, number)
	return *increment, interval, err
}

func setPart(s *resource.Standard, part, text string) (err error) {
	switch part {
	case "queued":
		s.QueuedIncrement, s.QueuedIncrementInterval, err = parseRate(text)
	case "scheduled":
		s.ScheduledIncrement, s.ScheduledIncrementInterval, err = parseRate(text)
	case "limit":
		err = setNumber(&s.PriorityLimit, text)
	default:
		err = errors.New("write a policy as queued=10/5s,scheduled=1/10s,limit=50")
	}
	return err
}

func parseStandard(text string) (resource.Policy, error) {
	p, seen := resource.Policy{Standard: new(resource.Standard)}, map[string]bool{}
	for pair := range strings.SplitSeq(text, ",") {
		part, value, _ := strings.Cut(pair, "=")
		if part = strings.TrimSpace(part); seen[part] {
			return p, fmt.Errorf("it has %s twice: for several policies, repeat --standard", part)
		}
		seen[part] = true
		if err := setPart(p.Standard, part, value); err != nil {
			return p, err
		}
	}
	if !seen["limit"] {
		return p, errors.New("add how high it may raise a priority, such as limit=50")
	}
	return p, nil
}

func parseDailyChange(text string) (change resource.DailyChange, _ error) {
	first, rest, limited := strings.Cut(text, ",")
	at, number, hasChange := strings.Cut(first, "=")
	limit, isLimit := strings.CutPrefix(strings.TrimSpace(rest), "limit=")
	if !hasChange || limited && !isLimit {
		return change, errors.New("write one change as 18:30=+100 or 18:30=+100,limit=80, and repeat --daily for the next")
	}
	var by *int64
	_, clockErr := trigger.ParseClock(at)
	err := cmp.Or(clockErr, setNumber(&by, number))
	if change.At, change.PriorityChange = strings.TrimSpace(at), *by; err == nil && limited {
		err = setNumber(&change.PriorityLimit, limit)
	}
	return change, err
}
