package importer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

const osqueryKind = "osquery query"

func (f *findings) osqueryConfig(config object) {
	file := config.place.File
	f.osqueryQueries(query{groupKind: "config", group: stem(file)}, config.take("schedule"))
	for _, pack := range config.take("packs").object().remaining() {
		switch {
		case !pack.is(yaml.ScalarNode) && pack.key == "*":
			for _, inner := range pack.object().remaining() {
				f.osqueryPack(inner.key, inner.object())
			}
		case !pack.is(yaml.ScalarNode):
			f.osqueryPack(pack.key, pack.object())
		case pack.text() == "":
			f.notes = append(f.notes, pack.notef("pack %q is empty", pack.key))
		case pack.key == "*":
			f.packFiles(pack)
		default:
			f.packFile(pack, pack.key, beside(file, pack.text()))
		}
	}
	f.notes = append(f.notes, config.leftOver()...)
	if _, err := os.Stat(file + ".d"); err == nil {
		f.notes = append(f.notes, config.notef("osquery also reads %s.d/*.conf: import those too, if you have not", file))
	}
}

// packFiles reads the "*" form, whose wildcards are * and %, and %% at the end for all that is below.
func (f *findings) packFiles(pattern value) {
	text := pattern.text()
	deep := strings.HasSuffix(text, "%%") || strings.HasSuffix(text, "**")
	matches, err := glob(pattern.place.File, strings.ReplaceAll(text, "%", "*"))
	if err != nil {
		pattern.failf("%q: %v", text, err)
	}
	files := 0
	for _, match := range matches {
		err := filepath.WalkDir(match, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && !deep:
				return fs.SkipDir
			case !entry.IsDir() && !strings.HasPrefix(entry.Name(), "."):
				files++
				f.packFile(pattern, stem(path), path)
			}
			return nil
		})
		if err != nil {
			pattern.failf("%v", err)
		}
	}
	if files == 0 {
		f.notes = append(f.notes, pattern.notef("no pack is imported for %q, which matches no file: change it, or give the packs as arguments", text))
	}
}

// packFile only lists a file that is missing, because a config names the paths of the nodes.
func (f *findings) packFile(reference value, name, path string) {
	documents, err := f.include(path)
	if errors.Is(err, fs.ErrNotExist) {
		f.notes = append(f.notes, reference.notef("pack %q is not imported, as there is no file %s: change the path, or give the pack as an argument", name, path))
	} else if err != nil {
		reference.failf("pack %q: %v", name, err)
	}
	for _, document := range documents {
		f.osqueryPack(name, document.object())
	}
}

func (f *findings) osqueryPack(name string, pack object) {
	shared := query{groupKind: "pack", group: name}
	shared.restrict(pack)
	shared.discovery = pack.take("discovery").texts()
	f.osqueryQueries(shared, pack.take("queries"))
	f.notes = append(f.notes, pack.leftOver()...)
}

func (f *findings) osqueryQueries(shared query, queries value) {
	for _, entry := range queries.object().remaining() {
		fields := entry.object()
		if fields.fields == nil {
			continue
		}
		q := shared.inherit(osqueryKind, entry.key, entry.place)
		q.sql = fields.take("query").text()
		q.scheduled(fields)
		// osquery reads discovery only on a pack, but whoever wrote it here meant it as a gate.
		q.discovery = append(q.discovery[:len(q.discovery):len(q.discovery)], fields.take("discovery").texts()...)
		q.notes = append(q.notes, fields.leftOver()...)
		f.queries = append(f.queries, q)
	}
}
