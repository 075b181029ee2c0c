package importer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"buf.build/go/protovalidate"

	nodev1 "github.com/muster/muster/gen/muster/node/v1"
	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/importer"
	"github.com/muster/muster/internal/labels"
	"github.com/muster/muster/internal/target"
)

// files maps paths to contents.
type files map[string]string

// write makes a folder of the files the working one, so that messages have short paths.
func (f files) write(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, text := range f {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func read(t *testing.T, options importer.Options, paths ...string) *importer.Result {
	t.Helper()
	result, err := importer.Read(paths, options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func readText(t *testing.T, path, text string) *importer.Result {
	t.Helper()
	files{path: text}.write(t)
	return read(t, importer.Options{}, path)
}

// checkItems compares a line for each item: its name, interval, target and switches.
func checkItems(t *testing.T, result *importer.Result, want ...string) {
	t.Helper()
	var got []string
	for _, item := range result.Items {
		s := item.Schedule
		line := fmt.Sprintf("%s %v [%s]", s.Name, time.Duration(s.Every), s.Target)
		if s.Track {
			line += " track"
		}
		if s.SaveEmpty {
			line += " save-empty"
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// checkNotes wants the distinct notes to begin as given, in any order.
func checkNotes(t *testing.T, result *importer.Result, want ...string) {
	t.Helper()
	notes := slices.Clone(result.Notes)
	for _, item := range result.Items {
		notes = append(notes, item.Notes...)
	}
	var got []string
	for _, note := range notes {
		got = append(got, fmt.Sprintf("%s: %s", note.Place, note.Text))
	}
	slices.Sort(got)
	slices.Sort(want)
	if got = slices.Compact(got); !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got the notes\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func checkSame(t *testing.T, got, want *importer.Result) {
	t.Helper()
	if !slices.EqualFunc(got.Items, want.Items, func(a, b importer.Item) bool { return reflect.DeepEqual(a.Schedule, b.Schedule) }) {
		t.Errorf("got %v, want %v", got.Items, want.Items)
	}
}

// reached lists the systems on which a node with these labels is in the item's target.
func reached(t *testing.T, item importer.Item, nodeLabels map[string]string) string {
	t.Helper()
	parsed, err := target.Parse(item.Schedule.Target)
	if err != nil {
		t.Fatal(err)
	}
	if err := labels.Check(nodeLabels); err != nil {
		t.Fatal(err)
	}
	return strings.Join(slices.DeleteFunc([]string{"linux", "darwin", "windows"}, func(system string) bool {
		return !parsed.MayMatch(&nodev1.Node{Id: "0000000000000000", Os: system, Labels: nodeLabels})
	}), " ")
}

func TestOptions(t *testing.T) {
	files{"p.conf": `{"platform": "linux", "queries": {"a": {"query": "SELECT 1", "interval": 5}, "b": {"query": "SELECT 2"}}}`}.write(t)
	for _, item := range read(t, importer.Options{}, "p.conf").Items {
		if s := item.Schedule; !*s.Paused {
			t.Errorf("want it paused, got %v", s)
		}
	}
	result := read(t, importer.Options{Target: " env in (a,b) , host:web* ", Destinations: []string{"y", "x", "y"}, Prefix: "eu", Activate: true}, "p.conf")
	checkItems(t, result, "eu_p_a 5s [os:linux,env in (a,b),host:web*] track", "eu_p_b 0s [os:linux,env in (a,b),host:web*] track")
	a, b := result.Items[0].Schedule, result.Items[1].Schedule
	if *a.Paused || !slices.Equal(a.To, []string{"x", "y"}) || time.Duration(a.Splay) != 500*time.Millisecond {
		t.Errorf("got %v", a)
	}
	if !b.OnDemand || b.Splay != 0 {
		t.Errorf("want it on demand with no splay, got %v", b)
	}
	checkItems(t, read(t, importer.Options{Target: "*"}, "p.conf"), "p_a 5s [os:linux] track", "p_b 0s [os:linux] track")
	if _, err := importer.Read([]string{"p.conf"}, importer.Options{Target: "os:beos"}); err == nil || !strings.HasPrefix(err.Error(), "--target") {
		t.Errorf("want --target refused, got %v", err)
	}
}

func TestNamesAreUniqueInAnyOrder(t *testing.T) {
	long := strings.Repeat("long ", 40)
	originals := []string{"Disk (full)", "Disk full", "disk full", "ディスク", "画面", "???", long + "a", long + "b", "_Plain name!"}
	sources := files{}
	var paths []string
	for i, name := range originals {
		paths = append(paths, fmt.Sprint(i, ".yml"))
		sources[paths[i]] = fmt.Sprintf("kind: query\nspec: {name: %q, query: SELECT %d}", name, i)
	}
	sources.write(t)
	result := read(t, importer.Options{}, paths...)
	names := map[string]string{}
	for _, item := range result.Items {
		names[strings.ToLower(item.Schedule.Name)] = item.Original
		if err := protovalidate.Validate(&schedulev1.Schedule{Name: item.Schedule.Name}); err != nil {
			t.Error(err)
		}
		if !strings.Contains(item.Schedule.Description, item.Original) {
			t.Errorf("the description lacks %q: %v", item.Original, item.Schedule)
		}
	}
	if len(names) != len(originals) || names["plain-name"] == "" || names["disk-full"] != "" {
		t.Errorf("got %q", names)
	}
	slices.Reverse(paths)
	checkSame(t, read(t, importer.Options{}, append(paths, paths[0])...), result)
}

func TestNamesIgnoreHowAccentsAreComposed(t *testing.T) {
	const pack = `{"queries": {"a": {"query": "SELECT 1"}}}`
	checkSame(t, readText(t, "cafe\u0301.conf", pack), readText(t, "caf\u00e9.conf", pack))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for path, text := range map[string]string{
		"p.conf": "# é\n{\"queries\": {\n\t\"a\": {\"query\": \"SELECT \\\n'é'\", \"interval\": 60}}}\n",
		"q.yml":  "kind: query\nspec:\n  name: a\n  query: |\n    SELECT -- é\n    1\n",
	} {
		want := readText(t, path, text)
		if len(want.Items) != 1 {
			t.Fatalf("%s: got %v", path, want.Items)
		}
		wide := []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(text)) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		forms := []string{"\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), string(wide), "\n\n" + strings.TrimSpace(text)}
		if path == "q.yml" {
			forms = append(forms, "---\n---\n# nothing\n---\n"+text+"---\n...\n")
		}
		for _, form := range forms {
			checkSame(t, readText(t, path, form), want)
		}
	}
}

func TestFaultsNameFileLineAndCause(t *testing.T) {
	const query = "kind: query\nspec:\n  name: a\n  query: SELECT 1\n"
	for _, c := range []struct{ path, text, want string }{
		{"p.conf", "{\"queries\": {\"a\": {\"query\": \"SELECT \\\n1\"}\n\"b\": {}}}", "p.conf:3: invalid JSON: invalid character"},
		{"p.conf", "{\n\"queries\": {", "p.conf:2: invalid JSON: the file ends"},
		{"p.conf", `{"name": "x"}`, "p.conf:1: this is not an osquery pack"},
		{"p.conf", "{\"queries\": {\n\"a\": {\"query\": \"DELETE FROM t\"}}}", `p.conf:2: "a": its SQL, line 1, column 1: DELETE is not allowed`},
		{"p.conf", `{"queries": {"a": {"query": "SELECT 1; DROP TABLE t"}}}`, `p.conf:1: "a": statement 2 of its SQL, line 1, column 1: DROP`},
		{"p.conf", `{"queries": {"a": {"query": "` + strings.Repeat("SELECT 1;", 33) + `"}}}`, `p.conf:1: "a": it has over 32 statements`},
		{"p.conf", `{"discovery": ["SELEC"], "queries": {"a": {"query": "SELECT 1"}}}`, `p.conf:1: "a": discovery query 1, line 1`},
		{"p.conf", `{"queries": {"a": {"interval": 1}}}`, `p.conf:1: "a": it has no SQL`},
		{"p.conf", `{"queries": {"a": "SELECT 1"}}`, `p.conf:1: a must have keys and values`},
		{"p.conf", `{"shard": "ten", "queries": {}}`, `p.conf:1: shard must be a whole number`},
		{"p.conf", `{"shard": 0.5, "queries": {}}`, `p.conf:1: shard must be a whole number`},
		{"p.conf", `{"platform": {"os": "linux"}, "queries": {}}`, `p.conf:1: platform must be text`},
		{"p.conf", `{"platform": "linux", "queries": [{"name": "a", "query": "SELECT 1"}]}`, `p.conf:1: "platform" belongs to an osquery pack`},
		{"p.conf", `{"queries": {"a": {"query": "SELECT 1", "snapshot": "maybe"}}}`, `p.conf:1: snapshot must be true or false`},
		{"q.yml", query + "  interval: 1h", "q.yml:5: interval must be a whole number"},
		{"q.yml", query + "  logging: sometimes", "q.yml:5: logging must be"},
		{"q.yml", query + "  query: SELECT 2", `q.yml:5: invalid YAML: mapping key "query" already defined`},
		{"q.yml", query + "  description: a: b", "q.yml:5: invalid YAML"},
		{"q.yml", "kind: query\nspec:\n\tname: a", "q.yml:3: invalid YAML: found character that cannot start any token; line 3 is indented with a tab"},
		{"q.yml", query + "  labels_include_some: [x]", `q.yml:5: "labels_include_some" seems to limit the hosts`},
		{"q.yml", query + "  Platform: darwin", `q.yml:5: "Platform" seems to limit the hosts`},
		{"q.yml", query + "team: Servers", `q.yml:5: "team" seems to limit the hosts`},
		{"q.yml", query + "---\n" + query + "  interval: 5", `q.yml:8: Fleet query "a" differs from the one at q.yml:3`},
		{"q.yml", "kind: query\nspec: &s\n  <<: *s", "q.yml:2: invalid YAML"},
		{"q.yml", "kind: policy\nspec: {query: SELECT 1}", "q.yml:2: this Fleet policy has no name"},
		{"q.yml", "kind: pack\nspec:\n  name: p\n  queries:\n  - query: gone", `q.yml:5: pack "p" runs the query "gone", which is in none`},
		{"q.yml", "queries:\n- path: gone.yml", "q.yml:2: stat gone.yml: "},
		{"q.yml", "- path: q.yml", "q.yml:1: a path is followed only from"},
		{"q.yml", "# caf\xe9", "q.yml is not UTF-8"},
	} {
		files{c.path: c.text}.write(t)
		if _, err := importer.Read([]string{c.path}, importer.Options{}); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s\ngot %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestSummary(t *testing.T) {
	got := readText(t, "p.conf", `{"views": {"v": "SELECT 1"}, "queries": {
"d": {"query": "SELECT 1", "interval": 1, "x": 1},
"c": {"query": "SELECT 1", "interval": 1, "x": 1, "y": 1},
"b": {"query": "SELECT 1", "interval": 1, "x": 1}}}`).Summary()
	want := []string{
		`p.conf:1: "views" is not carried over`,
		`p.conf:2: "x" is not carried over (p_d, p_c and 1 more)`,
		`p.conf:3: "y" is not carried over (p_c)`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
