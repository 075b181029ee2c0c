package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/resource"
)

var targetTerm = regexp.MustCompile(`(?:\([^)]*\)|[^,])+`)

// Again is what the item makes of a stored schedule of its name: the file decides what a file can
// say, and what the user has set since stays. It refuses a schedule that is not the item's own.
func (item Item) Again(stored *resource.Schedule, managedBy string, options Options) (*resource.Schedule, error) {
	fresh := item.Schedule
	switch origin := originOf(stored); {
	case managedBy != Manager:
		return nil, fmt.Errorf("there is a schedule %s that import did not make: delete it, or give --prefix", stored.Name)
	case origin != "" && origin != originOf(fresh):
		return nil, fmt.Errorf("schedule %s is that of %s: delete it, or give --prefix", stored.Name, origin)
	case options.Target == "" && !within(fresh.Target, stored.Target):
		return nil, fmt.Errorf("schedule %s has the target %s, which this could widen: give --target again, or --target '*' for the file's own",
			stored.Name, stored.Target)
	}

	next := *stored
	next.Description, next.Target = fresh.Description, fresh.Target
	next.SQL, next.Discovery, next.Statements = fresh.SQL, fresh.Discovery, slices.Clone(fresh.Statements)
	if next.Paused = nil; !*fresh.Paused {
		next.Paused = fresh.Paused
	}
	if len(fresh.To) > 0 {
		next.To = fresh.To
	}
	// Fleet has neither logging nor an interval for a policy, so the stored ones are the user's.
	next.Track = fresh.Track || item.policy && stored.Track
	if !fresh.OnDemand || !item.policy {
		next.Every, next.OnDemand, next.Splay = fresh.Every, fresh.OnDemand, fresh.Splay
		next.Once, next.At, next.Daily, next.Weekly, next.Monthly, next.Cron, next.Zone = false, "", "", "", "", "", ""
	}
	if next.OnDemand && !stored.OnDemand {
		next.Start, next.CatchUp = "", ""
	}
	if !next.Track || next.SQL == "" {
		next.Key = nil
	}
	for i, statement := range next.Statements {
		for _, old := range stored.Statements {
			if next.Track && old.Label == statement.Label {
				next.Statements[i].Key = old.Key
			}
		}
	}
	return &next, nil
}

// within reports whether each term of outer is sure to hold for the nodes of inner.
func within(inner, outer string) bool {
	terms := targetTerm.FindAllString(inner, -1)
	return !slices.ContainsFunc(targetTerm.FindAllString(outer, -1), func(needed string) bool {
		return !slices.ContainsFunc(terms, func(term string) bool { return implies(term, needed) })
	})
}

func implies(term, needed string) bool {
	kind, values, _ := strings.Cut(term, ":")
	neededValues, sameKind := strings.CutPrefix(needed, kind+":")
	switch {
	case sameKind && kind == "os":
		allowed := strings.Split(neededValues, "|")
		return !slices.ContainsFunc(strings.Split(values, "|"), func(system string) bool { return !slices.Contains(allowed, system) })
	case sameKind && kind == "percent":
		share, _ := strconv.ParseFloat(values, 64)       // import wrote it
		limit, _ := strconv.ParseFloat(neededValues, 64) // or else 0, which no share is within
		return share <= limit
	}
	return term == needed
}
