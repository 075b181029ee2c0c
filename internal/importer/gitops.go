package importer

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var variable = regexp.MustCompile(`\$\{?[A-Za-z_]\w*\}?|\\\$`)

// gitOps reads a file of `fleetctl gitops`, which is a team's if it has a name.
func (f *findings) gitOps(top object) {
	var shared query
	shared.fleetTeam(top.take("name"))
	for _, key := range []string{"queries", "reports", "policies"} {
		kind := fleetQueryKind
		if key == "policies" {
			kind = fleetPolicyKind
		}
		for _, entry := range top.take(key).list() {
			if fields := entry.object(); fields.has("path", "paths") {
				f.gitOpsFiles(shared, kind, fields)
			} else {
				f.gitOpsQuery(shared, kind, fields)
			}
		}
	}
	f.notes = append(f.notes, top.leftOver()...)
	// These may stand in an osquery pack, where they would limit it.
	for _, key := range []string{"platform", "shard", "discovery"} {
		if v := top.take(key); !v.empty() {
			v.failf("%q belongs to an osquery pack, whose queries must be keys and values, not a list", key)
		}
	}
}

func (f *findings) gitOpsFiles(shared query, kind string, reference object) {
	var paths []string
	if path := reference.take("path"); !path.empty() {
		paths = append(paths, beside(reference.place.File, path.text()))
	}
	if pattern := reference.take("paths"); !pattern.empty() {
		matches, err := glob(reference.place.File, pattern.text())
		if err != nil || strings.Contains(pattern.text(), "**") || strings.Contains(pattern.text(), "{") {
			pattern.failf("%q: only *, ? and [a-z] are read: write an entry for each folder", pattern.text())
		} else if len(matches) == 0 {
			f.notes = append(f.notes, pattern.notef("%q matches no file", pattern.text()))
		}
		paths = append(paths, matches...)
	}
	refuseRestrictions(reference)
	f.notes = append(f.notes, reference.leftOver()...)
	for _, path := range paths {
		documents, err := f.include(path)
		if err != nil {
			reference.failf("%v", err)
		}
		for _, document := range documents {
			for _, entry := range document.list() {
				f.gitOpsQuery(shared, kind, entry.object())
			}
		}
	}
}

func (f *findings) gitOpsQuery(shared query, kind string, spec object) {
	if spec.has("path", "paths") {
		spec.failf("a path is followed only from a file with queries, reports or policies at its top: import that file")
		return
	}
	if sql := spec.fields["query"]; sql.node != nil {
		if name := variable.FindString(sql.node.Value); name != "" {
			shared.notes = append(slices.Clone(shared.notes), sql.notef("%s stays as written in the SQL, where fleetctl would replace it", name))
		}
	}
	f.fleetQuery(shared, kind, spec)
}

// bareList reads a file that a GitOps file would refer to. Only that one says what it holds, so
// here the fields decide, or else the name of the file or its folder.
func (f *findings) bareList(list value) {
	path, _ := filepath.Abs(list.place.File) // or else it is "", and the fields alone decide
	policies := strings.Contains(strings.ToLower(filepath.Base(path)), "polic") || filepath.Base(filepath.Dir(path)) == "policies"
	for _, entry := range list.list() {
		spec := entry.object()
		switch {
		case spec.has("kind"):
			f.fleetDocument(spec)
			continue
		case spec.has("resolution", "critical", "calendar_events_enabled", "install_software", "run_script"),
			policies && !spec.has("interval", "logging"):
			f.gitOpsQuery(query{}, fleetPolicyKind, spec)
		default:
			f.gitOpsQuery(query{}, fleetQueryKind, spec)
		}
		f.notes = append(f.notes, list.notef("a list by itself has no team: if a team's file refers to it, import that file instead"))
	}
	f.notes = slices.Compact(f.notes)
}
