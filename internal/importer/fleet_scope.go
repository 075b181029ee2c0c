package importer

import (
	"fmt"
	"slices"
	"strings"
)

// The labels that stand in for Fleet's teams and labels, and for the hosts of a pack.
const (
	teamLabel   = "fleet-team"
	memberLabel = "fleet-label/"
	packLabel   = "fleet-pack/"
)

// allHosts is the built-in label that restricts nothing.
const allHosts = "All Hosts"

// builtInSystem is the operating system that a built-in label of Fleet's stands for, or "".
func builtInSystem(label string) string {
	return map[string]string{"macOS": "darwin", "MS Windows": "windows", "All Linux": "linux"}[label]
}

func (q *query) fleetTeam(v value) {
	if team := v.text(); team != "" {
		q.groupKind, q.group = "team", team
		q.anyOf(v, nil, []string{team})
	}
}

// fleetLabels wants an exclusion stated, as =false. A label's mere absence would hold on every node
// that has yet to be labelled.
func (q *query) fleetLabels(spec object) {
	v := spec.take("labels_include_any")
	if labels := v.texts(); len(labels) > 0 {
		q.anyOf(v, labels, nil)
	}
	v = spec.take("labels_include_all")
	for _, label := range v.texts() {
		q.anyOf(v, []string{label}, nil)
	}
	v = spec.take("labels_exclude_any")
	for _, label := range v.texts() {
		q.require(v, memberLabel+labelText(label)+"=false", fmt.Sprintf("it is for hosts without Fleet's label %q", label))
	}
	v = spec.take("labels_exclude_all")
	if labels := sorted(v.texts()); len(labels) > 0 {
		q.require(v, memberLabel+joinLabels(labels, ".and.")+"=false", fmt.Sprintf("it is for hosts that lack one of Fleet's labels %q", labels))
	}
}

// anyOf narrows a query to the hosts that have one of the labels or are in one of the teams. A
// target has no "or" between labels, so several become one.
func (q *query) anyOf(at value, labels, teams []string) {
	labels, teams = sorted(labels), sorted(teams)
	var systems, reasons []string
	for _, label := range labels {
		systems, reasons = append(systems, builtInSystem(label)), append(reasons, fmt.Sprintf("label %q", label))
	}
	members := slices.Clone(labels)
	for _, team := range teams {
		members, reasons = append(members, "team "+team), append(reasons, fmt.Sprintf("team %q", team))
	}
	why := "it is for Fleet's " + strings.Join(reasons, " or ")
	switch {
	case slices.Contains(labels, allHosts):
	case len(teams) == 0 && !slices.Contains(systems, ""):
		q.onSystems(at, systems)
	case len(labels) > 0:
		q.require(at, memberLabel+joinLabels(members, ".or.")+"=true", why)
	case len(teams) == 1:
		q.require(at, teamLabel+"="+labelText(teams[0]), why)
	default:
		for i, team := range teams {
			teams[i] = labelText(team)
		}
		q.require(at, teamLabel+" in ("+strings.Join(teams, ",")+")", why)
	}
}

// refuseRestrictions fails on a remaining field that looks like one, as listing it would widen the target.
func refuseRestrictions(o object) {
	for _, field := range o.remaining() {
		first, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(field.key)), "_") // Fleet ignores the case of keys
		restricts := slices.Contains([]string{"label", "labels", "team", "teams", "fleet", "fleets", "hosts", "targets", "platform", "shard"}, first)
		if restricts && !field.empty() && !strings.HasPrefix(field.key, "fleet_maintained_app") {
			field.failf("%q seems to limit the hosts, and cannot be read here: check its spelling and indentation, or remove it and give --target", field.key)
		}
	}
}

func sorted(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
