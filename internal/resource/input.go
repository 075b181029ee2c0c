package resource

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/resource/strict"
)

// Input is the resources that are wanted, with the mistakes found in them so far. It keeps both, so
// that a plan can add the server's objections and the user sees all at once.
type Input struct {
	entries []*entry
	byRef   map[Ref]*entry
	errs    []error
	// partial is set if some document could not even be named. What the files lack is then unknown.
	partial bool
	seen    map[string]bool // real paths
	claims  map[[2]string]Ref
}

type entry struct {
	Resource
	at     strict.Value
	broken bool
}

// Of makes an input of resources that were built in Go.
func Of(resources ...Resource) *Input {
	in := &Input{byRef: map[Ref]*entry{}, seen: map[string]bool{}, claims: map[[2]string]Ref{}}
	for _, r := range resources {
		in.add(r, strict.Value{}, nil)
	}
	return in
}

// Load reads files, the YAML and JSON files under folders, and standard input for "-".
func Load(paths ...string) *Input {
	in := Of()
	for _, path := range paths {
		in.load(path, true)
	}
	return in
}

// Err is every mistake that can be found without a server.
func (in *Input) Err() error { return joinSorted(in.errs) }

func (in *Input) unreadable(err error) {
	if err != nil {
		in.errs, in.partial = append(in.errs, err), true
	}
}

// load follows links, since --prune would delete whatever was skipped.
func (in *Input) load(path string, named bool) {
	info, err := os.Stat(path)
	isDir := path != "-" && err == nil && info.IsDir()
	if !named && !isDir && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
		if !errors.Is(err, os.ErrNotExist) {
			in.unreadable(err)
		}
		return
	}
	if !in.firstVisit(path) {
		return
	}
	if !isDir {
		documents, err := strict.Read(path)
		in.unreadable(err)
		for _, document := range documents {
			items, isList := document.Items()
			if !isList {
				items = []strict.Value{document}
			}
			for _, item := range items {
				in.decode(item)
			}
		}
		return
	}
	children, err := os.ReadDir(path)
	in.unreadable(err)
	for _, child := range children {
		if !strings.HasPrefix(child.Name(), ".") {
			in.load(filepath.Join(path, child.Name()), false)
		}
	}
}

// firstVisit ends loops of links, and lets a file be named both by itself and through its folder.
func (in *Input) firstVisit(path string) bool {
	if absolute, err := filepath.Abs(path); err == nil && path != "-" {
		if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
			path = resolved
		}
	}
	first := !in.seen[path]
	in.seen[path] = true
	return first
}

func (in *Input) decode(document strict.Value) {
	field, _ := document.Field("kind")
	k, found := kindNamed(field.Text())
	choices := strings.Join(kindNames(), ", ")
	switch {
	case field.Text() == "":
		in.unreadable(document.Errorf("the document needs a line such as `kind: %s`; the kinds are %s", scheduleKind, choices))
	case !found:
		in.unreadable(field.Errorf("unknown kind %.64q%s", field.Text(), cmp.Or(strict.Suggest(field.Text(), kindNames()), "; the kinds are "+choices)))
	default:
		r := k.blank()
		in.add(r, document, document.Decode(r, "kind"))
	}
}

func (in *Input) add(r Resource, at strict.Value, decodeErr error) {
	ref := r.Ref()
	errs := flatten(decodeErr)
	if decodeErr == nil { // or else check would miss the fields that could not be read
		errs = r.check(at)
	}
	e := &entry{r, at, len(errs) > 0}
	for _, err := range errs {
		in.errs = append(in.errs, e.blame(err))
	}
	switch first, taken := in.byRef[ref]; {
	case ref.Name == "":
		in.unreadable(at.Errorf("a %s needs a name", strings.ToLower(ref.Kind)))
	case taken:
		in.errs = append(in.errs, e.blame(at.At("name").Errorf("the name is taken by %s: rename or remove one", cmp.Or(first.at.Position(), "another"))))
	default:
		in.entries, in.byRef[ref] = append(in.entries, e), e
		in.claim(e)
	}
}

func (in *Input) claim(e *entry) {
	r, ok := e.Resource.(exclusive)
	if !ok {
		return
	}
	what, value := r.claim()
	if other, taken := in.claims[[2]string{what, value}]; taken {
		in.errs = append(in.errs, e.blame(e.at.Errorf("%s has the same %s: give each its own", other, what)))
	} else if value != "" {
		in.claims[[2]string{what, value}] = e.Ref()
	}
}
