package importer

import (
	"cmp"
	"slices"

	"golang.org/x/text/unicode/norm"
)

// packEntry is an entry of a Fleet pack, which takes its SQL from the query that it names.
type packEntry struct {
	query
	source string
	at     value
}

func (f *findings) fleetPack(spec object) {
	if spec.fields == nil {
		return
	}
	shared := query{groupKind: "pack", group: spec.take("name").text()}
	if shared.group == "" {
		spec.failf("this pack has no name")
	}
	spec.take("id")
	shared.describe(spec, "description")
	shared.restrict(spec)
	if disabled := spec.take("disabled"); disabled.flag(false) {
		shared.disabled = true
		shared.notef(disabled, "pack %q is disabled, so --activate does not apply to it", shared.group)
	}

	targets := spec.take("targets").object()
	labels, teams := targets.take("labels").texts(), append(targets.take("teams").texts(), targets.take("fleets").texts()...)
	if len(labels)+len(teams) == 0 {
		shared.require(spec.value, packLabel+labelText(shared.group)+"=true", "the pack targets no label or team")
	} else {
		shared.anyOf(targets.value, labels, teams)
	}

	for _, entry := range spec.take("queries").list() {
		fields := entry.object()
		source := fields.take("query").text()
		q := shared.inherit(fleetQueryKind, cmp.Or(fields.take("name").text(), source), entry.place)
		q.scheduled(fields)
		refuseRestrictions(fields)
		q.notes = append(q.notes, fields.leftOver()...)
		f.packed = append(f.packed, packEntry{q, source, entry})
	}
	refuseRestrictions(spec)
	// Targets add up, so one that is left out can only narrow.
	f.notes = slices.Concat(f.notes, targets.leftOver(), spec.leftOver())
}

// resolveFleetPacks looks among the queries of no team, as Fleet does.
func (f *findings) resolveFleetPacks() {
	sql := map[string]string{}
	for _, q := range f.queries {
		if q.kind == fleetQueryKind && q.group == "" {
			sql[q.name] = q.sql
		}
	}
	for _, entry := range f.packed {
		var known bool
		if entry.sql, known = sql[norm.NFC.String(entry.source)]; known {
			f.queries = append(f.queries, entry.query)
			continue
		}
		entry.at.found = f
		entry.at.failf("pack %q runs the query %q, which is in none of the files: add the output of `fleetctl get queries --yaml`", entry.group, entry.source)
	}
}
