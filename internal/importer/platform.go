package importer

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

const (
	// platformLabel stands in for a platform that is not one of a target's systems.
	platformLabel = "import-platform"
	noPlatform    = "none"
)

// asWritten is osquery's reading, to which "Linux" and "macos" are no platform.
func asWritten(name string) string { return name }

// asProse reads the `platforms: macOS, Linux` of Fleet's query library.
func asProse(name string) string { return strings.ReplaceAll(strings.ToLower(name), "macos", "darwin") }

// platform narrows a query to a list of platforms.
func (q *query) platform(v value, spelling func(string) string) {
	text := strings.Join(v.texts(), ",")
	if text == "" && !v.is(yaml.SequenceNode) || text == "null" {
		return
	}
	var systems, unknown []string
	for _, name := range strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|", r) }) {
		switch name = spelling(name); name {
		case "any", "all":
			return
		case "posix":
			systems = append(systems, "linux", "darwin")
		case "ubuntu", "centos":
			systems = append(systems, "linux")
		case "linux", "darwin", "windows", "freebsd":
			systems = append(systems, name)
		default:
			unknown = append(unknown, name)
		}
	}
	const known = "linux, darwin, windows, freebsd or posix"
	if len(systems) == 0 {
		name := cmp.Or(strings.Join(unknown, " "), noPlatform)
		q.foreign = append(q.foreign, name)
		q.require(v, platformLabel+"="+labelText(name), "platform "+strconv.Quote(text)+" is not "+known)
		return
	}
	for _, name := range unknown {
		q.notef(v, "platform %q is left out of the target: it is not %s", name, known)
	}
	q.onSystems(v, systems)
}

// onSystems narrows a query to the nodes that have one of these operating systems.
func (q *query) onSystems(at value, systems []string) {
	common := []string{}
	for _, system := range []string{"linux", "darwin", "windows", "freebsd"} {
		if slices.Contains(systems, system) && (q.systems == nil || slices.Contains(q.systems, system)) {
			common = append(common, system)
		}
	}
	if len(common) == 0 && len(q.systems) > 0 {
		// The two terms as they stand say why it matches nothing, and no label can change that.
		q.terms = append(q.terms, systemsTerm(q.systems), systemsTerm(systems))
		q.notef(at, "it matches no node, as before: it must be both %s and %s", systemsTerm(q.systems), systemsTerm(systems))
	}
	q.systems = common
}

func systemsTerm(systems []string) string { return "os:" + strings.Join(systems, "|") }

// require adds a label requirement that no node meets until the user labels it.
func (q *query) require(at value, term, why string) {
	if !slices.Contains(q.terms, term) {
		q.terms = append(q.terms, term)
		q.notef(at, "%s, so it runs only on nodes that you label %s", why, term)
	}
}

func (q *query) platforms() []string {
	switch {
	case q.systems != nil && len(q.systems) == 0:
		return []string{noPlatform}
	case len(q.foreign) > 0:
		return q.foreign
	}
	return q.systems
}

func (q *query) target(narrowing string) string {
	var terms []string
	if len(q.systems) > 0 {
		terms = append(terms, systemsTerm(q.systems))
	}
	if q.percent > 0 {
		terms = append(terms, "percent:"+strconv.FormatInt(q.percent, 10))
	}
	if terms = append(terms, q.terms...); narrowing != "" {
		terms = append(terms, narrowing)
	}
	return strings.Join(terms, ",")
}
