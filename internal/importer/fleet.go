package importer

import (
	"slices"
	"strings"
)

// Fleet has renamed queries to reports, and both are fleetQueryKind.
const (
	fleetQueryKind  = "Fleet query"
	fleetPolicyKind = "Fleet policy"
)

// fleetDocument reads what `fleetctl apply` takes and `fleetctl get` gives.
func (f *findings) fleetDocument(document object) {
	kind, spec := document.take("kind"), document.take("spec")
	name := strings.ToLower(kind.text())
	if !slices.Contains([]string{"query", "report", "policy", "pack"}, name) {
		f.notes = append(f.notes, document.notef("kind %q is not carried over", name))
		return
	}
	if spec.empty() {
		document.failf("this %s has no spec", name)
		return
	}
	switch fields := spec.object(); name {
	case "pack":
		f.fleetPack(fields)
	case "policy":
		f.fleetQuery(query{}, fleetPolicyKind, fields)
	default:
		f.fleetQuery(query{}, fleetQueryKind, fields)
	}
	document.take("apiVersion")
	// A restriction that is indented too little lands here.
	refuseRestrictions(document)
	f.notes = append(f.notes, document.leftOver()...)
}

func (f *findings) fleetQuery(shared query, kind string, spec object) {
	if spec.fields == nil {
		return
	}
	q := shared.inherit(kind, spec.take("name").text(), spec.place)
	if q.name == "" {
		spec.failf("this %s has no name", kind)
		return
	}
	q.policy = kind == fleetPolicyKind
	if q.policy && !spec.has("query") && spec.fields["type"].text() == "patch" {
		f.notes = append(f.notes, spec.notef("patch policy %q is not carried over: Fleet makes its SQL", q.name))
		return
	}
	q.sql = spec.take("query").text()
	q.describe(spec, "description", "resolution", "remediation", "purpose", "tags", "contributors")
	if spec.fields["platform"].empty() {
		q.platform(spec.take("platforms"), asProse)
	}
	q.restrict(spec)
	q.minimumVersion(spec.take("min_osquery_version"))
	q.fleetTeam(spec.take("team"))
	q.fleetTeam(spec.take("fleet"))
	q.fleetLabels(spec)
	if q.every(spec.take("interval")); q.policy && q.interval == 0 {
		q.notef(spec.value, "a policy has no interval, so it runs on demand until you give it one")
	}
	q.logging(spec.take("logging"))
	for _, key := range []string{"observer_can_run", "automations_enabled", "discard_data", "critical", "calendar_events_enabled", "conditional_access_enabled"} {
		// `fleetctl get` writes these out even when they ask for nothing.
		if !spec.fields[key].flag(false) {
			spec.take(key)
		}
	}
	refuseRestrictions(spec)
	q.notes = append(q.notes, spec.leftOver()...)
	f.queries = append(f.queries, q)
}

func (q *query) logging(v value) {
	switch text := v.text(); text {
	case "", "snapshot":
	case "differential":
		q.track = true
	case "differential_ignore_removals":
		q.track = true
		q.keepRemovals(v)
	default:
		v.failf("logging must be snapshot, differential or differential_ignore_removals, not %.40q", text)
	}
}
