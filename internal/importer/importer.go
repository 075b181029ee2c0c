// Package importer turns osquery's packs and configs and Fleet's YAML into schedules.
//
// Whatever a schedule cannot carry becomes a Note. A restriction that a target cannot express
// becomes a label that no node has yet, so that no query reaches more nodes than it did.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/resource"
	"github.com/muster/muster/internal/target"
)

// Manager is the managed_by of imported schedules.
const Manager = "import"

// Options apply to every schedule of an import.
type Options struct {
	// Target narrows each schedule's own.
	Target       string
	Destinations []string
	// Prefix goes before each name.
	Prefix   string
	Activate bool
}

// Place is a line of a file.
type Place struct {
	File string
	Line int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Note tells of something that was not carried over as it stood.
type Note struct {
	Place
	Text string
}

// Item is one query as a schedule.
type Item struct {
	Schedule *resource.Schedule
	Place    Place
	// Original and SQL are its name and text in the file.
	Original, SQL string
	Discovery     []string
	// Platforms is empty only if it is for all of them, and is "none" if they rule each other out.
	Platforms []string
	Notes     []Note

	policy bool
}

// Result is all that some files hold.
type Result struct {
	// Items are sorted by name.
	Items []Item
	// Notes are those that belong to no item.
	Notes []Note
}

// Read converts the files and those that they refer to. If anything in them is at fault it gives
// no schedules, and an error with a line for each fault.
func Read(paths []string, options Options) (*Result, error) {
	narrowing, err := target.Parse(options.Target)
	if err != nil {
		return nil, fmt.Errorf("--target: %w", err)
	}
	options.Target = narrowing.String()

	found := readAll(paths)
	found.resolveFleetPacks()
	result := &Result{Notes: found.notes}
	for _, q := range found.distinct() {
		if item, err := q.item(options); err != nil {
			found.faults = append(found.faults, fmt.Errorf("%s: %q: %w", q.place, q.name, err))
		} else {
			result.Items = append(result.Items, item)
		}
	}
	if len(found.faults) > 0 {
		return nil, errors.Join(found.faults...)
	}
	separateNames(result.Items)
	slices.SortFunc(result.Items, func(a, b Item) int { return cmp.Compare(a.Schedule.Name, b.Schedule.Name) })
	return result, nil
}
