package importer_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/muster/muster/internal/importer"
)

func TestFleetDocuments(t *testing.T) {
	result := readText(t, "all.yml", `apiVersion: v1
kind: query
spec: {name: Open ports, query: SELECT 1, platform: "darwin, linux", team: "", observer_can_run: false}
---
kind: report
spec:
  <<: {interval: 300, logging: differential_ignore_removals}
  name: Open ports
  query: SELECT 2
  fleet: Servers
  min_osquery_version: 5.1.0
  automations_enabled: true
---
kind: policy
spec: {name: Open ports, query: SELECT 3, platforms: macOS, resolution: Close them.}
---
kind: label
spec: {name: Laptops, query: SELECT 4}
`)
	checkItems(t, result, "Open-ports 0s [os:linux|darwin]", "Servers_Open-ports 5m0s [fleet-team=Servers] track",
		"policy_Open-ports 0s [os:darwin] save-empty")
	checkNotes(t, result, "all.yml:7: ignoring removed rows", `all.yml:10: it is for Fleet's team "Servers", so it runs only on nodes that you label fleet-team=Servers`,
		"all.yml:11: the minimum osquery version", `all.yml:12: "automations_enabled" is not`, "all.yml:15: a policy has no interval",
		`all.yml:17: kind "label" is not`)
}

func TestFleetJSON(t *testing.T) {
	checkItems(t, readText(t, "get.json", `{"kind":"query","spec":{"name":"a","query":"SELECT 1","interval":60}}
{"kind":"query","spec":{"name":"b","query":"SELECT 1","interval":0}}`), "a 1m0s []", "b 0s []")
}

func TestFleetPacks(t *testing.T) {
	files{"queries.yml": "kind: query\nspec: {name: Up time, query: SELECT 7}", "packs.yml": `kind: pack
spec:
  name: base
  targets: {labels: [All Hosts, Laptops]}
  queries:
  - {query: Up time, interval: 60, shard: 10, platform: linux}
  - {query: Up time, name: slow, interval: 600, snapshot: true}
---
kind: pack
spec:
  name: off
  disabled: true
  queries: [{query: Up time, interval: 60}]
`}.write(t)
	result := read(t, importer.Options{Activate: true}, "packs.yml", "queries.yml")
	checkItems(t, result, "Up-time 0s []", "base_Up-time 1m0s [os:linux,percent:10] track", "base_slow 10m0s []",
		"off_Up-time 1m0s [fleet-pack/off=true] track")
	for _, item := range result.Items {
		if s := item.Schedule; item.SQL != "SELECT 7" || *s.Paused != (s.Name == "off_Up-time") {
			t.Errorf("got %v", s)
		}
	}
}

func TestFleetScopesMatchOnlyLabelledNodes(t *testing.T) {
	const everywhere = "linux darwin windows"
	query := func(scope string) string { return "kind: query\nspec: {name: a, query: SELECT 1, " + scope + "}" }
	pack := func(targets string) string {
		return "kind: pack\nspec: {name: P, targets: " + targets + ", queries: [{query: a, interval: 1}]}\n---\n" + query("")
	}
	for text, want := range map[string]map[string]string{
		query("team: No team"):                          {"fleet-team": "No_team"},
		query("labels_include_any: [B, A]"):             {"fleet-label/A.or.B": "true"},
		query("labels_include_all: [A, Old Macs]"):      {"fleet-label/A": "true", "fleet-label/Old_Macs": "true"},
		query("labels_exclude_any: [A, B]"):             {"fleet-label/A": "false", "fleet-label/B": "false"},
		query("labels_exclude_all: [A, B]"):             {"fleet-label/A.and.B": "false"},
		query("team: T, labels_include_any: [macOS,A]"): {"fleet-team": "T", "fleet-label/A.or.macOS": "true"},
		pack("{teams: [T, U]}"):                         {"fleet-team": "U"},
		pack("{labels: [A], fleets: [T]}"):              {"fleet-label/A.or.team_T": "true"},
		pack("{labels: null}"):                          {"fleet-pack/P": "true"},
	} {
		item := readText(t, "f.yml", text).Items[0]
		if got := reached(t, item, want); got != everywhere || len(item.Notes) != len(want) {
			t.Errorf("%s\nwith %v, %s reaches %q; notes: %v", text, want, item.Schedule.Target, got, item.Notes)
		}
		for key := range want {
			fewer := maps.Clone(want)
			if delete(fewer, key); reached(t, item, fewer) != "" {
				t.Errorf("%s\nit reaches nodes without %s", text, key)
			}
		}
	}
	if got := reached(t, readText(t, "f.yml", pack("{labels: [macOS, All Linux]}")).Items[0], nil); got != "linux darwin" {
		t.Errorf("built-in labels reach %q", got)
	}

	targets := map[string]bool{}
	for _, name := range []string{"R D", "R_D", "R-D", "R&D", "💻 R D", "💻", strings.Repeat("x", 70), strings.Repeat("x", 71)} {
		item := readText(t, "f.yml", query("team: "+name+", labels_include_any: [A, "+name+"]")).Items[0]
		team, _, _ := strings.Cut(item.Schedule.Target, ",")
		if reached(t, item, nil) != "" || targets[team] {
			t.Errorf("team %q has the target %s", name, item.Schedule.Target)
		}
		targets[team] = true
	}
}

func TestGitOps(t *testing.T) {
	files{
		"default.yml": "org_settings: {org_info: {org_name: X}}\npolicies:\nqueries:\n- {name: Own, query: SELECT '$HOME', interval: 60}",
		"teams/a.yml": "name: A\nreports:\n- path: ../lib/shared.yml\npolicies:\n- paths: ../lib/*.policies.yml",
		"teams/b.yml": "name: B\nqueries:\n- path: ../lib/shared.yml",
		"teams/c.yml": "name: C\nqueries:\n- path: ../lib/shared.yml\n  labels_include_any: [X]",

		"lib/shared.yml":        "- {name: Shared, query: SELECT 1, interval: 30}",
		"lib/disk.policies.yml": "- {name: Disk, query: SELECT 1, platform: darwin}",
	}.write(t)
	// The list that is also an argument must not come again without a team.
	result := read(t, importer.Options{}, "lib/shared.yml", "default.yml", "teams/a.yml", "teams/b.yml")
	checkItems(t, result, "A_Shared 30s [fleet-team=A]", "A_policy_Disk 0s [os:darwin,fleet-team=A] save-empty",
		"B_Shared 30s [fleet-team=B]", "Own 1m0s []")
	checkNotes(t, result, `default.yml:1: "org_settings" is not`, "default.yml:4: $HOME stays as written",
		`teams/a.yml:1: it is for Fleet's team "A"`, `teams/b.yml:1: it is for Fleet's team "B"`, "lib/disk.policies.yml:1: a policy has no interval")

	result = read(t, importer.Options{}, "lib/shared.yml", "lib/disk.policies.yml")
	checkItems(t, result, "Shared 30s []", "policy_Disk 0s [os:darwin] save-empty")
	checkNotes(t, result, "lib/shared.yml:1: a list by itself has no team", "lib/disk.policies.yml:1: a list by itself", "lib/disk.policies.yml:1: a policy has")

	if _, err := importer.Read([]string{"teams/c.yml"}, importer.Options{}); err == nil || !strings.HasPrefix(err.Error(), `teams/c.yml:4: "labels_include_any"`) {
		t.Errorf("want labels beside a path refused, got %v", err)
	}
}
