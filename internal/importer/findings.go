package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// findings is what reading has turned up so far. Reading goes on past a fault, so that one attempt
// shows them all.
type findings struct {
	queries []query
	// packed are the entries of Fleet's packs, whose SQL may stand in a later file.
	packed []packEntry
	notes  []Note
	faults []error
	// included are the files that others refer to.
	included []os.FileInfo
}

// readAll leaves out a file that another one includes: read by itself, it would lack the team or
// the pack's name that it has there.
func readAll(paths []string) *findings {
	each := make([]findings, len(paths))
	var included []os.FileInfo
	for i, path := range paths {
		each[i].read(path)
		included = append(included, each[i].included...)
	}
	all := new(findings)
	for i, f := range each {
		info, err := os.Stat(paths[i])
		if err == nil && len(f.included) == 0 && slices.ContainsFunc(included, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			continue
		}
		all.queries, all.packed = append(all.queries, f.queries...), append(all.packed, f.packed...)
		all.notes, all.faults = append(all.notes, f.notes...), append(all.faults, f.faults...)
	}
	return all
}

// read tells the formats apart by their shape, since Fleet also writes JSON.
func (f *findings) read(path string) {
	documents, err := f.load(path)
	if err != nil {
		f.faults = append(f.faults, err)
	}
	for _, document := range documents {
		if document.is(yaml.SequenceNode) {
			f.bareList(document)
			continue
		}
		var top object
		if document.is(yaml.MappingNode) {
			if top = document.object(); top.fields == nil {
				continue
			}
		}
		switch {
		case top.has("kind"):
			f.fleetDocument(top)
		case top.has("schedule", "packs"):
			f.osqueryConfig(top)
		case top.fields["queries"].is(yaml.MappingNode):
			f.osqueryPack(stem(path), top)
		case top.has("queries", "reports", "policies", "org_settings", "team_settings", "settings", "controls", "agent_options"):
			f.gitOps(top)
		case top.has("options", "decorators", "file_paths", "views", "yara", "auto_table_construction"):
			f.osqueryConfig(top)
		default:
			document.failf("this is not an osquery pack or config or a file of Fleet's: it has no queries, schedule, packs, kind, reports or policies")
		}
	}
}

// include loads a file that another refers to.
func (f *findings) include(path string) ([]value, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	f.included = append(f.included, info)
	return f.load(path)
}

// distinct takes a query that is given twice once, and refuses two different ones of one name.
func (f *findings) distinct() (queries []query) {
	seen := map[string]query{}
	for _, q := range f.queries {
		first, repeated := seen[q.origin()]
		switch {
		case !repeated:
			seen[q.origin()], queries = q, append(queries, q)
		case !reflect.DeepEqual(first.content, q.content):
			f.faults = append(f.faults, fmt.Errorf("%s: %s differs from the one at %s: rename one, or import each file with a --prefix of its own",
				q.place, q.origin(), first.place))
		}
	}
	return queries
}

// stem names a pack after its file, as osquery does for "*".
func stem(path string) string {
	if path == "-" {
		return "stdin"
	}
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

// beside resolves a path that stands in a file. The result is never "-", which is standard input.
func beside(file, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(file), path)
	}
	if path == "-" {
		return "./-"
	}
	return path
}

// glob takes the file's own folder literally.
func glob(file, pattern string) ([]string, error) {
	return filepath.Glob(beside(strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(file), pattern))
}
