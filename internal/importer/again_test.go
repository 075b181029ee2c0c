package importer_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/importer"
	"github.com/muster/muster/internal/resource"
)

func TestAgainKeepsWhatTheUserSet(t *testing.T) {
	item := readText(t, "p.yml", "kind: policy\nspec: {name: a, query: SELECT 2 AS n}").Items[0]
	stored := &resource.Schedule{
		Name: "policy_a", SQL: "SELECT 1 AS n", Daily: "09:00", Zone: "node", Track: true, Key: []string{"n"},
		To: []string{"archive"}, Timeout: resource.Duration(time.Hour), SaveEmpty: true,
	}
	want := *stored
	want.SQL, want.Description = "SELECT 2 AS n", item.Schedule.Description
	if got, err := item.Again(stored, importer.Manager, importer.Options{}); err != nil || !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}

	files{"p.conf": `{"queries": {"a": {"query": "SELECT 3", "interval": 60, "snapshot": true}}}`}.write(t)
	options := importer.Options{Activate: true, Destinations: []string{"siem"}}
	item = read(t, options, "p.conf").Items[0]
	stored.Name, stored.Paused = "p_a", new(true)
	want = *item.Schedule
	want.Timeout, want.SaveEmpty = stored.Timeout, true
	if got, err := item.Again(stored, importer.Manager, options); err != nil || !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestAgainRefuses(t *testing.T) {
	item := readText(t, "p.conf", `{"platform": "posix", "shard": 10, "queries": {"a": {"query": "SELECT 1"}}}`).Items[0]
	for _, c := range []struct{ manager, description, target, flag, want string }{
		{manager: "", want: "import did not make"},
		{manager: "apply/default", want: "import did not make"},
		{manager: "import", description: `Imported from Fleet query "p_a"`, want: `is that of Fleet query "p_a"`},
		{manager: "import", target: "os:linux|darwin,percent:10,env=test", want: "could widen"},
		{manager: "import", target: "os:linux", want: "could widen"},
		{manager: "import", target: "!os:darwin", want: "could widen"},
		{manager: "import", target: "percent:5", want: "could widen"},
		{manager: "import", target: "percent:5", flag: "*"},
		{manager: "import", target: "os:windows|darwin|linux,percent:20"},
		{manager: "import", description: "The user's own words."},
	} {
		stored := &resource.Schedule{Name: "p_a", Description: c.description, Target: c.target}
		_, err := item.Again(stored, c.manager, importer.Options{Target: c.flag})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
