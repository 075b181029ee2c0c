package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// namesShown is how many queries a line of the summary names. Each item has all its own notes.
const namesShown = 2

// Summary has a line for each note, by file and line. A note that several queries of a file share
// comes once, at its first place.
func (r *Result) Summary() (lines []string) {
	type group struct {
		Note
		queries []string
	}
	var groups []*group
	for _, note := range r.Notes {
		groups = append(groups, &group{Note: note})
	}
	items := slices.Clone(r.Items)
	slices.SortStableFunc(items, func(a, b Item) int { return comparePlaces(a.Place, b.Place) })
	shared := map[Note]*group{}
	for _, item := range items {
		seen := map[Note]bool{}
		for _, note := range item.Notes {
			key := Note{Place{File: note.File}, note.Text}
			if shared[key] == nil {
				shared[key] = &group{Note: note}
				groups = append(groups, shared[key])
			}
			if !seen[key] {
				seen[key], shared[key].queries = true, append(shared[key].queries, item.Schedule.Name)
			}
		}
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return comparePlaces(a.Place, b.Place) })
	for _, g := range groups {
		line := fmt.Sprintf("%s: %s", g.Place, g.Text)
		if more := len(g.queries) - namesShown; more > 0 {
			line += fmt.Sprintf(" (%s and %d more)", strings.Join(g.queries[:namesShown], ", "), more)
		} else if len(g.queries) > 0 {
			line += " (" + strings.Join(g.queries, ", ") + ")"
		}
		lines = append(lines, line)
	}
	return slices.Compact(lines)
}

func comparePlaces(a, b Place) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
}
