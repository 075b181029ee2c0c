package resource

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/zones"
)

// Duration is written as on the command line: 90s, 15m, 10d.
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) {
	return []byte(cmp.Or(command.FormatDuration(time.Duration(d)), "0s")), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := command.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// message leaves zero to the server's default.
func (d Duration) message() *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(time.Duration(d))
}

// Percent is written with its sign, because 0.5 alone could be a half or a two-hundredth.
type Percent float64

// MarshalText implements encoding.TextMarshaler.
func (p Percent) MarshalText() ([]byte, error) {
	return []byte(strconv.FormatFloat(float64(p), 'f', -1, 64) + "%"), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Percent) UnmarshalText(text []byte) error {
	number, signed := strings.CutSuffix(string(text), "%")
	parsed, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if inRange := parsed > 0 && parsed <= 100; err != nil || !signed || !inRange {
		return errors.New("write a percentage above 0 and at most 100 with its sign, such as 10%")
	}
	*p = Percent(parsed)
	return nil
}

// parseTime reads a time that is the same instant on every machine and every day.
func parseTime(text, zoneName string) (time.Time, error) {
	wall, hasOffset, ok := command.ParseDate(strings.TrimSpace(text))
	switch {
	case !ok:
		return wall, errors.New("write a date and time such as 2027-03-01T13:00:00Z; a file cannot have one that depends on when it is applied")
	case hasOffset:
		return wall, nil
	case zoneName == "" || zoneName == zones.System || zoneName == zones.Node:
		return wall, errors.New("add an offset such as Z or +01:00, or give the document an IANA zone such as `zone: Europe/Berlin`")
	}
	zone, err := zones.Load(zoneName)
	if err != nil {
		return wall, err
	}
	// The offsets of the days around it are the only ones that it can have.
	var instants []time.Time
	for _, days := range []int{-1, 1} {
		_, offset := wall.AddDate(0, 0, days).In(zone).Zone()
		instant := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := instant.In(zone).Zone(); actual == offset {
			instants = append(instants, instant)
		}
	}
	if len(instants) == 0 || !instants[0].Equal(instants[len(instants)-1]) {
		return wall, fmt.Errorf("daylight saving skips or repeats that time in %s: add an offset such as +01:00", zoneName)
	}
	return instants[0], nil
}
