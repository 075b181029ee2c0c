//go:build kube

package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/e2e/rig"
	"github.com/muster/muster/internal/testserver"
)

// prometheus is a real one that scrapes each pod with the keys and labels of the ServiceMonitors.
type prometheus struct {
	t       *testing.T
	address string
}

func startPrometheus(r *release) prometheus {
	ca, certificate, key := r.keyFile("services-ca.crt"), r.keyFile("monitor.crt"), r.keyFile("monitor.key")
	config := "global: {scrape_interval: 2s}\nscrape_configs:\n"
	for _, pod := range r.list("pods") {
		if pod.component() == "nats" || pod.component() == "redis" {
			continue
		}
		config += fmt.Sprintf(`
  - job_name: %s
    scheme: https
    honor_labels: true
    tls_config: {server_name: %s, ca_file: %q, cert_file: %q, key_file: %q}
    static_configs: [{targets: [%q], labels: {namespace: %s, pod: %[1]s}}]
`, pod.Metadata.Name, pod.component(), ca, certificate, key, r.forward(pod.Metadata.Name, "ops"), r.namespace)
	}

	p := prometheus{r.t, testserver.FreeAddress(r.t)}
	rig.NewProcess(r.t, "prometheus", rig.Command{Path: "prometheus", Args: []string{
		"--config.file", tempFile(r.t, config), "--storage.tsdb.path", r.t.TempDir(), "--web.listen-address", p.address,
	}}).Start()
	return p
}

// has fails unless the query gives a series.
func (p prometheus) has(query string) error {
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(query), nil)
	must(p.t, err)
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []any }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return err
	}
	if len(answer.Data.Result) == 0 {
		return fmt.Errorf("no series for %s %s", query, answer.Error)
	}
	return nil
}

func chartFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(chart + "/files/" + name)
	must(t, err)
	return data
}

// dashboardQueries ask for a series with each label that a legend shows.
func dashboardQueries(t *testing.T, namespace string) (queries []string) {
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	must(t, json.Unmarshal(chartFile(t, "dashboard.json"), &dashboard))
	variables := strings.NewReplacer("$namespace", namespace, "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := variables.Replace(target.Expr)
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				query = fmt.Sprintf(`(%s) unless on (%s) vector(1)`, query, label[1])
			}
			queries = append(queries, query)
		}
	}
	return queries
}

// checkMonitoring needs every service twice, under load.
func checkMonitoring(r *release, admin *rig.Client) {
	t, p := r.t, startPrometheus(r)
	panels := dashboardQueries(t, r.namespace)
	alerts := regexp.MustCompile(`muster_[a-z_]+`).FindAllString(string(chartFile(t, "alerts.yaml")), -1)
	if len(panels) == 0 || len(alerts) == 0 {
		t.Fatal("found no queries")
	}
	await(t, func() error { return p.has(fmt.Sprint("sum(up) == ", 2*len(services()))) })
	for range 8 {
		admin.Do("schedule", "list")
	}
	queries := slices.Concat(panels, alerts, []string{
		fmt.Sprint("sum(muster_nodes_connected) == ", agentCount),
		fmt.Sprint("min(muster_nodes_enrolled) == ", agentCount),
		// Only the leader reports it.
		"count(muster_runs_executing) == 1",
		// Calls spread over replicas.
		`count(sum by (pod) (rpc_server_call_duration_seconds_count{pod=~".*scheduler.*", rpc_method=~".*/ListSchedules"})) == 2`,
	})
	await(t, func() (err error) {
		for _, query := range queries {
			err = errors.Join(err, p.has(query))
		}
		return err
	})
	t.Logf("%d queries of the dashboard and %d uses of a metric in the alerts have data", len(panels), len(alerts))
}
