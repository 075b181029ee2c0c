package importer_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/muster/muster/internal/importer"
)

// TestPublicFilesLoseNoQuery counts queries by the lines that begin one, with no parser.
func TestPublicFilesLoseNoQuery(t *testing.T) {
	packs, _ := filepath.Glob("../../../shared/cases/osquery/*.conf")
	libraries, _ := filepath.Glob("../../../shared/cases/fleet/*.yml")
	if len(packs) == 0 || len(libraries) == 0 {
		t.Skip("../shared/cases/osquery and fleet are absent")
	}
	paths, total := slices.Concat(packs, libraries), 0
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		want := len(regexp.MustCompile(`(?m)^\s*"?query"? *:`).FindAll(data, -1))
		total += want
		got := len(read(t, importer.Options{}, path).Items)
		if t.Logf("%s: %d", filepath.Base(path), got); got != want {
			t.Errorf("%s has %d queries, and gave %d schedules", path, want, got)
		}
	}
	names := map[string]bool{}
	for _, item := range read(t, importer.Options{}, paths...).Items {
		names[item.Schedule.Name] = true
		if everywhere := reached(t, item, nil) == "linux darwin windows"; everywhere && len(item.Platforms) > 0 && len(item.Platforms) < 3 {
			t.Errorf("%s is for %v, and reaches all", item.Schedule.Name, item.Platforms)
		}
	}
	if len(names) != total {
		t.Errorf("together the files have %d queries, and gave %d names", total, len(names))
	}
}
