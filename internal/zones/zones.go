// Package zones names and loads time zones.
package zones

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for systems and images that have no zones of their own

	"github.com/thlib/go-timezone-local/tzlocal"
)

// The zones that a trigger may have besides IANA names.
const (
	System = "system"
	Node   = "node"
)

const offsetLayout = "-07:00"

// loaded never changes an entry, and has none for names that are no zone, so it stays small.
var loaded sync.Map

// Load takes an IANA name, or an offset as Offset writes it.
func Load(name string) (*time.Location, error) {
	if zone, ok := loaded.Load(name); ok {
		return zone.(*time.Location), nil
	}
	var zone *time.Location
	if t, err := time.Parse(offsetLayout, name); err == nil {
		_, offset := t.Zone()
		zone = time.FixedZone(name, offset)
	} else if zone, err = time.LoadLocation(name); err != nil || !isName(name) {
		return nil, fmt.Errorf("there is no zone %.64q: write an IANA name such as Europe/Berlin or UTC", name)
	}
	loaded.Store(name, zone)
	return zone, nil
}

// isName refuses what Go loads but is the machine's own zone, or another spelling of a file's path.
func isName(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] < 'A' || part[0] > 'Z' {
			return false
		}
	}
	return name != "Local"
}

// Offset names the zone that is always so many seconds ahead of UTC, to the minute.
func Offset(seconds int) string {
	return time.Time{}.In(time.FixedZone("", seconds)).Format(offsetLayout)
}

// Ahead is how far a zone's clocks are ahead of UTC at a time. One that is not known counts as UTC.
func Ahead(name string, t time.Time) time.Duration {
	zone, err := Load(name)
	if err != nil {
		return 0
	}
	_, offset := t.In(zone).Zone()
	return time.Duration(offset) * time.Second
}

// Local is the IANA name of this machine's zone as it is set now.
func Local() (string, error) {
	if name, err := tzlocal.RuntimeTZ(); err == nil && isName(name) {
		return name, nil
	}
	if abbreviation, _ := time.Now().Zone(); abbreviation == "UTC" {
		return abbreviation, nil // as in a container
	}
	return "", errors.New("this machine's zone has no IANA name; set TZ to one")
}
