package deploy_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/redistest"
)

func promtool(t *testing.T, input string, args ...string) {
	cmd := exec.Command(testkit.Program(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s", output)
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", "alerts_test.yaml")
}

// overloadedNode runs a proxy whose upstream has two workers and many more callers,
// and streams that need no worker.
func overloadedNode(t *testing.T) node {
	workers := make(chan struct{}, 2)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			w.Header().Set("Content-Type", "text/event-stream")
			for range 20 {
				time.Sleep(10 * time.Millisecond)
				fmt.Fprint(w, "data: 1\n\n")
				w.(http.Flusher).Flush()
			}
			return
		}
		workers <- struct{}{}
		time.Sleep(10 * time.Millisecond)
		<-workers
	}))
	t.Cleanup(upstream.Close)
	n := startNode(t, upstream.URL, "redis: redis://"+redistest.Start(t).Addr+`
gates:
  fleet: {quota: {rate: 100k/s}}
  default: {adaptive: {target: {p90: 10s, p99: 20s}, queue: {max_wait: 20ms}}}
  trial: {adaptive: {algorithm: {fixed: 1}}, mode: dry_run}
routes: {gates: [fleet, trial, default]}
`)
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	callers.Go(func() {
		for t.Context().Err() == nil {
			get(t, n.listen+"/events")
		}
	})
	for i := range 30 {
		callers.Go(func() {
			time.Sleep(time.Duration(min(i, 1)) * time.Second) // one caller shows the latency without a queue
			for t.Context().Err() == nil {
				get(t, n.listen)
			}
		})
	}
	return n
}

func dashboardQueries(t *testing.T) map[string]bool {
	text, err := os.ReadFile("dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	variables := strings.NewReplacer("$job", ".+", "$gate", ".+", "$__rate_interval", "10s")
	queries := map[string]bool{}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries[variables.Replace(target.Expr)] = true
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// hasData reports whether a query returns a number.
func hasData(t *testing.T, prometheus, query string) bool {
	_, body := get(t, prometheus+"/api/v1/query?query="+url.QueryEscape(query))
	return regexp.MustCompile(`"value":\[[\d.]+,"\d`).MatchString(body)
}

func TestDashboardAndAlertsFindTheirDataInAnOverloadedServer(t *testing.T) {
	t.Parallel()
	n, prometheus := overloadedNode(t), testkit.FreeAddr(t)
	config := write(t, fmt.Sprintf("{global: {scrape_interval: 500ms}, scrape_configs: [{job_name: weir, static_configs: [{targets: [%q]}]}]}", n.admin))
	launch(t, prometheus, "prometheus", "--config.file", config, "--web.listen-address", prometheus, "--storage.tsdb.path", t.TempDir())

	waiting := dashboardQueries(t)
	rules, err := os.ReadFile("alerts.yaml")
	require.NoError(t, err)
	for _, selector := range regexp.MustCompile(`\bweir_\w+(\{[^}]*\})?[\[ )]`).FindAllString(string(rules), -1) {
		waiting[selector[:len(selector)-1]] = true
	}
	for deadline := time.Now().Add(patience); len(waiting) > 0 && time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		for query := range waiting {
			if hasData(t, prometheus, query) {
				delete(waiting, query)
			}
		}
	}
	assert.Empty(t, waiting, "these queries return no data")

	_, metrics := get(t, n.admin+"/metrics")
	promtool(t, metrics, "check", "metrics")
	manual, err := os.ReadFile("../docs/metrics.md")
	require.NoError(t, err)
	for _, family := range regexp.MustCompile(`# TYPE (weir_\w+)`).FindAllStringSubmatch(metrics, -1) {
		assert.Contains(t, string(manual), "`"+family[1]+"`")
	}
}
