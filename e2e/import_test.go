package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/e2e/rig"
)

// imported is a line of `muster import`, with or without --dry-run.
type imported struct {
	Name, Action, SQL string
	IntervalSeconds   int `json:"interval_seconds"`
	Platforms         []string
}

func writePack(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// checkImport wants the same action for each of count schedules.
func checkImport(t *testing.T, admin *rig.Client, count int, action string, args ...string) {
	t.Helper()
	lines := rig.List[imported](admin, append([]string{"import"}, args...)...)
	if others := slices.DeleteFunc(slices.Clone(lines), func(line imported) bool { return line.Action == action }); len(lines) != count || len(others) > 0 {
		t.Fatalf("want %d times %s, got %d lines, among them %v", count, action, len(lines), others)
	}
}

func TestImportPublicFiles(t *testing.T) {
	begin(t)
	packs, _ := filepath.Glob("../../shared/cases/osquery/*.conf")
	libraries, _ := filepath.Glob("../../shared/cases/fleet/*.yml")
	if len(packs) == 0 || len(libraries) == 0 {
		t.Skip("../shared/cases/osquery and fleet are absent")
	}
	paths, queries := slices.Concat(packs, libraries), 0
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		queries += len(regexp.MustCompile(`(?m)^\s*"?query"? *:`).FindAll(data, -1))
	}

	admin := rig.StartServer(t, programs).Admin
	checkImport(t, admin, queries, "create", paths...)
	slices.Reverse(paths)
	checkImport(t, admin, queries, "unchanged", paths...)
	schedules := rig.List[rig.Schedule](admin, "schedule", "list")
	if len(schedules) != queries || slices.ContainsFunc(schedules, func(s rig.Schedule) bool { return s.State != "paused" }) {
		t.Errorf("want %d paused schedules, got %+v", queries, schedules)
	}

	file := writePack(t, "all.yaml", string(admin.Do(append([]string{"import", "--to-yaml"}, paths...)...)))
	changes := rig.List[imported](admin, "apply", "-f", file, "--dry-run")
	if len(changes) != queries || slices.ContainsFunc(changes, func(c imported) bool { return c.Action != "unchanged" }) {
		t.Errorf("want --to-yaml to give what was stored, got %v", changes)
	}
}

func TestImportedDiscoveryGatesTheRun(t *testing.T) {
	begin(t)
	admin := rig.StartServer(t, programs).Admin
	with := admin.Agent("with")
	admin.Agent("without")
	must(t, os.WriteFile(filepath.Join(with.Dir, "marker"), nil, 0o600))
	pack := writePack(t, "gated.conf", `{
  "discovery": ["SELECT 1", "SELECT 1 FROM file WHERE path = '`+rig.Home+`/marker'"],
  "queries": {
    "here": {"query": "SELECT 7 AS n", "interval": "1", "platform": "posix"},
    "elsewhere": {"query": "SELECT 8 AS n", "interval": 1, "platform": "gentoo"}
  }
}`)
	checkImport(t, admin, 2, "create", pack, "--activate")
	runs := admin.AwaitRuns("gated_here", "two runs on each node", func(runs rig.Runs) bool {
		return len(runs.On("with")) >= 2 && len(runs.On("without")) >= 2
	})
	for _, run := range runs {
		if want := map[string]string{"with": "ok", "without": "empty"}[run.Node]; run.Outcome != want {
			t.Errorf("want %s, got %v", want, run)
		}
	}
	if result := admin.Results("gated_here")[0]; result.Node != "with" || result.Rows[0]["n"] != 7.0 {
		t.Errorf("want the query's own row, got %v with %v", result, result.Rows)
	}
	if runs := admin.Runs("gated_elsewhere"); len(runs) > 0 {
		t.Errorf("a query for another platform ran: %v", runs)
	}
}

func TestImportAgain(t *testing.T) {
	begin(t)
	const text = `{"queries": {"a": {"query": "SELECT 1", "interval": 3600, "platform": "posix"}, "b": {"query": "SELECT 2"}}}`
	pack := writePack(t, "p.conf", text)
	noConfig := rig.NewClient(t, programs, filepath.Join(t.TempDir(), "absent.yaml"))
	preview := rig.List[imported](noConfig, "import", "--dry-run", pack)
	if a := preview[0]; len(preview) != 2 || a.Name != "p_a" || a.SQL != "SELECT 1" || a.IntervalSeconds != 3600 || !slices.Equal(a.Platforms, []string{"linux", "darwin"}) {
		t.Errorf("got %+v", preview)
	}

	admin := rig.StartServer(t, programs).Admin
	checkStates := func(want string) {
		t.Helper()
		var got []string
		for _, s := range rig.List[rig.Schedule](admin, "schedule", "list") {
			got = append(got, s.Name+" "+s.State)
		}
		if strings.Join(got, ", ") != want {
			t.Fatalf("got %v, want %s", got, want)
		}
	}

	admin.Create("p_b", trivialSQL)
	admin.Command("import", pack).Refused(t, "p_b that import did not make")
	checkStates("p_b active")
	admin.Do("schedule", "delete", "p_b")
	admin.Command("import", pack, "--to", "nowhere").Refused(t, "nowhere")
	checkStates("")

	checkImport(t, admin, 2, "create", pack, "--target", "env=test")
	admin.Do("schedule", "resume", "p_a")
	checkImport(t, admin, 2, "unchanged", pack, "--target", "env=test")
	admin.Command("import", pack).Refused(t, "could widen")
	must(t, os.WriteFile(pack, []byte(strings.ReplaceAll(text, "SELECT ", "SELECT 1")), 0o600))
	checkImport(t, admin, 2, "update", pack, "--target", "*")
	checkStates("p_a active, p_b paused")
	admin.Do("import", pack, "--activate")
	checkStates("p_a active, p_b active")
}
