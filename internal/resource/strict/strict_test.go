package strict

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

type Shared struct {
	Name string `json:"name"`
}

type sample struct {
	Shared
	SaveEmpty *bool             `json:"saveEmpty"`
	Count     int32             `json:"count"`
	Share     float64           `json:"share"`
	Address   netip.Addr        `json:"address"`
	Labels    map[string]string `json:"labels"`
	Users     []Shared          `json:"users"`
}

func decodeText(t *testing.T, name, text string) (got sample, _ error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	err := DecodeFile(name, &got)
	return got, err
}

func TestEverySpellingGivesTheSameValue(t *testing.T) {
	want := sample{Shared{"007"}, new(true), 10, 0.5, netip.MustParseAddr("10.0.0.1"), map[string]string{"a/b": "😀"}, []Shared{{"no"}}}
	const plain = "name: 007\nsaveEmpty: true\ncount: 10\nshare: 0.5\naddress: 10.0.0.1\nlabels: {a/b: 😀}\nusers:\n- name: no\n"
	const asJSON = "{\n\t\"name\": \"007\", \"saveEmpty\": true, \"count\": 10, \"share\": 5e-1, \"address\": \"10.0.0.1\",\n" +
		`"labels": {"a\/b": "\ud83d\ude00"}, "users": [{"name": "no"}]}`
	for spelling, text := range map[string]string{
		"plain.yaml":   plain,
		"windows.yaml": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"empties.yaml": "---\n# nothing\n---\n" + plain + "...\n---\n---\nnull\n",
		"older.yaml":   strings.NewReplacer("true", "Yes", "count: 10", "count: 010").Replace(plain),
		"merged.yaml":  "<<: [{count: 3, name: &n 007}, {name: other}]\n" + strings.TrimPrefix(plain, "name: 007\n"),
		"tabs.json":    "\ufeff" + asJSON,
		"json.yaml":    asJSON,
	} {
		if got, err := decodeText(t, spelling, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", spelling, got, err)
		}
	}
}

func TestMistakesAreNamedWithTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nsave_empty: true":      `f:2: unknown field "save_empty"; did you mean saveEmpty?`,
		"users:\n- name: a\n- naem: b":   `f:3: users[1]: unknown field "naem"; did you mean name?`,
		"users: [{colour: red}]":         `f:1: users[0]: unknown field "colour"; the fields are name`,
		"name: a\ncount: 1\nname: b":     `f:3: "name" is already on line 1`,
		"{\"name\": 1,\n\"name\": 2}":    `f:2: "name" is already on line 1`,
		"count: many\nshare: .nan":       "f:1: count: cannot read \"many\": write a whole number\nf:2: share: cannot read \".nan\": write a number",
		"count: 3000000000":              "too far from 0",
		"saveEmpty: 'true'":              "write true or false, without quotes",
		"\naddress: nowhere":             `f:2: address: cannot read "nowhere"`,
		"name: [a]":                      "f:1: name: write a single value, not a list",
		"users: ana":                     "f:1: users: write a list such as [a, b], not a single value",
		"users:\n-\n- name: a":           "f:2: users: an item is empty",
		"just words":                     "f:1: write fields",
		"count: 1\nname: !os:linux":      "f:2: YAML reads a leading ! as a tag",
		"count: 1\nname: ! os:linux":     "f:2: YAML reads a leading ! as a tag",
		"count: 1\nname: *":              "put quotes around a value that begins with *",
		"users:\n\t- name: a":            "indent with spaces",
		"count: 1\nname: a: b":           "f:2: not valid YAML",
		"name: a\n---\nname: b":          "f:3: a second document",
		"name: a: b":                     "f:1: not valid YAML",
		"\nname: *web":                   "f:2: not valid YAML",
		"\nname: \x1b":                   "f:2: there is a control character",
		"```yaml\nname: a\n```":          "remove the Markdown fence",
		"name:\u00a0a\ncount: 1":         "replace the no-break space",
		"# nothing":                      "f: the file is empty",
		"users: &u [*u]":                 "inside its own anchor",
		"&m {<<: *m}":                    "inside its own anchor",
		"<<: 3":                          "<< takes fields",
		"n\x00a\x00m\x00e\x00:\x00 \x00": "not UTF-8",
	} {
		if _, err := decodeText(t, "f", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	for text, want := range map[string]string{
		"{\n\"name\": \"a\"\n\"count\": 1}": "f.json:3: not valid JSON",
		"{\n\"name\": \"a\"":                "f.json:2: not valid JSON: unexpected EOF",
	} {
		if _, err := decodeText(t, "f.json", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Read(filepath.Join(t.TempDir(), "absent")); !os.IsNotExist(err) {
		t.Errorf("an absent file gave %v", err)
	}
}

func TestAliasesAreBounded(t *testing.T) {
	text := "a0: &a0 [x, x]\n"
	for i := 1; i < 100; i++ {
		text += fmt.Sprintf("a%d: &a%d [*a%d, *a%[3]d]\n", i, i, i-1)
	}
	if documents, err := Parse("f", text); len(documents) > 0 || err == nil || !strings.Contains(err.Error(), "over 64 MiB") {
		t.Errorf("got %d documents and %v", len(documents), err)
	}
}

func FuzzTextSurvivesWriting(f *testing.F) {
	for _, text := range []string{
		"", "null", "~", "13:00", "no", "<<", "1e3", "!a", "! a", "* * * * *", "a: b #c", "a,b", "😀\n\x00\x1b", "a\r\nb", "a\n", "a\n\n\n", "\n", "\na",
		" a\nb", "\ta\nb", "a\n\tb", "a \nb", "a\n---\nb", "a\u2028b\n", "a\u0085b", "\ufeffa", "#\n#", strings.Repeat("long words ", 40),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip()
		}
		type document struct {
			Text  string   `json:"text"`
			List  []string `json:"list"`
			Users []Shared `json:"users"`
		}
		want := document{text, []string{text}, []Shared{{text}}}
		asJSON, _ := json.Marshal(want)
		written, err := ToYAML(asJSON)
		if err != nil {
			t.Fatal(err)
		}
		documents, err := Parse("f", written)
		if err != nil {
			t.Fatalf("%v in\n%s", err, written)
		}
		var got document
		if err := documents[0].Decode(&got); err != nil || !reflect.DeepEqual(got, want) || strings.ContainsAny(written, "\r\x00\x1b") {
			t.Errorf("%q came back as %q, %v from\n%s", text, got, err, written)
		}
	})
}
