package importer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/importer"
	"github.com/muster/muster/internal/resource"
)

func TestPack(t *testing.T) {
	result := readText(t, "web.conf", `// A pack.
{
  "platform": "posix", "shard": "20", "version": "5.0.0",
  "discovery": ["SELECT 1 FROM processes WHERE name = 'nginx'"],
  "queries": {
    # "off": {"query": "SELECT 0"},
    "urls": {"query": "SELECT 'http://a/*b*/#c,}' \
AS url", "interval": "60", "snapshot": "true", "shard": 50, "description": "Links.", "value": "Some."},
    /* "off": {
    }, */
    "two": {"query": "SELECT 1; SELECT ';'", "interval": 90, "platform": "ubuntu,windows", "shard": 5, // why not
      "removed": false, "denylist": true, "colour": "red",},
    "urls": {"query": "SELECT 'loser'"}
  },
  "file_paths": {"etc": ["/etc/%%"]}
}`)
	checkItems(t, result, "web_two 1m30s [os:linux,percent:5] track", "web_urls 1m0s [os:linux|darwin,percent:20]")
	checkNotes(t, result,
		"web.conf:3: the minimum osquery version", "web.conf:11: its statements are labelled", "web.conf:12: ignoring removed rows",
		`web.conf:12: "denylist" is not`, `web.conf:12: "colour" is not`, `web.conf:15: "file_paths" is not`,
		`web.conf:13: this second "urls" is left out, since osquery takes the one on line 7`)
	var got []string
	for _, item := range result.Items {
		statements := item.Schedule.Statements
		if item.Schedule.SQL != "" {
			statements = append(statements, resource.Statement{SQL: item.Schedule.SQL, Discovery: item.Schedule.Discovery})
		}
		for _, s := range statements {
			got = append(got, s.Label+"|"+s.SQL)
			if !slices.Equal(s.Discovery, []string{"SELECT 1 FROM processes WHERE name = 'nginx'"}) {
				t.Errorf("%v lacks the pack's discovery", s)
			}
		}
	}
	if want := []string{"q1|SELECT 1;", "q2|SELECT ';'", "|SELECT 'http://a/*b*/#c,}' AS url"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	const want = "Minimum osquery version: 5.0.0\nLinks.\nValue: Some.\nImported from osquery query \"urls\" of pack \"web\""
	if got := result.Items[1].Schedule.Description; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPlatformsNeverWiden(t *testing.T) {
	for _, c := range []struct{ pack, query, reached, platforms string }{
		{`null`, `""`, "linux darwin windows", ""},
		{`"all"`, `"any"`, "linux darwin windows", ""},
		{`"windows, darwin"`, `"all"`, "darwin windows", "darwin windows"},
		{`"posix"`, `["centos", "windows"]`, "linux", "linux"},
		{`null`, `"linux,chrome"`, "linux", "linux"},
		{`null`, `"gentoo"`, "", "gentoo"},
		{`"gentoo"`, `"linux"`, "", "gentoo"},
		{`null`, `"Linux"`, "", "Linux"},
		{`null`, `" , "`, "", "none"},
		{`null`, `[]`, "", "none"},
		{`"darwin"`, `"linux"`, "", "none"},
	} {
		item := readText(t, "p.conf", fmt.Sprintf(
			`{"platform": %s, "queries": {"a": {"query": "SELECT 1", "interval": 1, "platform": %s}}}`, c.pack, c.query)).Items[0]
		if got := reached(t, item, nil); got != c.reached || strings.Join(item.Platforms, " ") != c.platforms {
			t.Errorf("%v: it reaches %q and has the platforms %q", c, got, item.Platforms)
		}
		if c.reached == "" && len(item.Notes) == 0 {
			t.Errorf("%v: nothing says that it runs nowhere", c)
		}
	}
}

func TestConfig(t *testing.T) {
	const pack = `{"queries": {"q": {"query": "SELECT 1", "interval": 10}}}`
	files{
		"etc [1]/osquery.conf": `{
  "options": {"host_identifier": "uuid"},
  "schedule": {"up": {"query": "SELECT 1", "interval": 30, "snapshot": 1}},
  "packs": {
    "inline": ` + pack + `,
    "named": "packs/file.conf",
    "gone": "packs/gone.conf",
    "*": "more/%.conf"
  },
  "decorators": {"load": ["SELECT 1"]}, "views": {}
}`,
		"etc [1]/packs/file.conf": pack, "etc [1]/more/a.conf": pack, "etc [1]/more/b.conf": pack, "etc [1]/more/README": "Not a pack.",
	}.write(t)
	// The pack that is also an argument comes once, under the config's name for it.
	result := read(t, importer.Options{}, "etc [1]/packs/file.conf", "etc [1]/osquery.conf")
	checkItems(t, result, "a_q 10s [] track", "b_q 10s [] track", "inline_q 10s [] track", "named_q 10s [] track", "osquery_up 30s []")
	checkNotes(t, result, `etc [1]/osquery.conf:2: "options" is not`, `etc [1]/osquery.conf:10: "decorators" is not`,
		`etc [1]/osquery.conf:7: pack "gone" is not imported`)
}

func TestPackPatterns(t *testing.T) {
	const pack = `{"queries": {"q": {"query": "SELECT 1", "interval": 10}}}`
	files{
		"flat.conf": `{"packs": {"*": "packs/*"}}`, "deep.conf": `{"packs": {"*": "packs/%%"}}`, "none.conf": `{"packs": {"*": "gone/*"}}`,
		"packs/a.conf": pack, "packs/below/b.conf": pack,
	}.write(t)
	checkItems(t, read(t, importer.Options{}, "flat.conf"), "a_q 10s [] track")
	checkItems(t, read(t, importer.Options{}, "deep.conf"), "a_q 10s [] track", "b_q 10s [] track")
	checkNotes(t, read(t, importer.Options{}, "none.conf"), "none.conf:1: no pack is imported")
}
