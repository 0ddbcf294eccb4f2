package report_test

import (
	"context"
	_ "embed"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/report"
)

type drawnPart struct {
	Series map[string][]float64
	Routes []drawnPart
}

func (p drawnPart) sum(name string) (total float64) {
	for _, n := range p.Series[name] {
		total += n
	}
	return total
}

// drawnBy returns the rows that the page's script is given.
func drawnBy(t *testing.T, r *report.Report) []drawnPart {
	t.Helper()
	_, data, _ := strings.Cut(written(t, r.WriteHTML), "const report = ")
	var charts struct{ Rows []drawnPart }
	require.NoError(t, json.NewDecoder(strings.NewReader(data)).Decode(&charts))
	return charts.Rows
}

//go:embed testdata/reader.js
var reader string

// browse returns a page as it stands in a narrow, dark Chromium once its scripts have run.
func browse(t *testing.T, html string) string {
	t.Helper()
	chromium, dir := testkit.Program(t, "chromium"), t.TempDir()
	page := filepath.Join(dir, "report.html")
	require.NoError(t, os.WriteFile(page, []byte(html), 0o600))
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--enable-logging=stderr", "--user-data-dir=" + filepath.Join(dir, "profile"),
		"--window-size=390,800", "--blink-settings=preferredColorScheme=0", "--dump-dom", "file://" + page,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var log strings.Builder
	browser := exec.CommandContext(ctx, chromium, args...)
	browser.Stderr = &log
	out, err := browser.Output()
	require.NoError(t, err, log.String())
	require.NotContains(t, log.String(), "CONSOLE")
	return string(out)
}

func TestPageWorksOfflineInChromiumAndKeepsTextAsText(t *testing.T) {
	const markup = `</script><b id=mine>`
	r := compare(t, "version: 1\ntimeout: 1s\nname: '"+markup+"'\n"+
		"tiers: [{name: web, workers: 50, service: 5ms, gates: {adaptive: {target: {p99: 90ms}}}}, {name: db, workers: 4, service: 10ms}]\n"+
		"phases: [{for: 4s, rate: 100}, {for: 6s, rate: 1200}]", sim.Options{},
		report.Contender{Name: markup, Limiter: deciding("Held for " + markup)})
	r.Rows[1].Tiers[0].Decisions = r.Rows[5].Tiers[0].Decisions
	html := written(t, r.WriteHTML)
	assert.NotRegexp(t, `<[^>]+ (src|href)=`, html)

	dom := browse(t, html+"<script>"+reader+"</script>")
	assert.NotContains(t, dom, `<b id="mine">`)
	_, output, _ := strings.Cut(dom, "<output class=\"\">")
	output, _, _ = strings.Cut(output, "</output>")
	output, err := url.PathUnescape(output)
	require.NoError(t, err)
	var seen struct {
		Paper, Tip, Detail string
		Overflow           float64
		Titles, Labels     []string
		Dragged            [][2]float64
		Reset              bool
	}
	require.NoError(t, json.Unmarshal([]byte(output), &seen))

	assert.Equal(t, "rgb(18, 23, 30)", seen.Paper)
	assert.Negative(t, seen.Overflow, "no cell is cut off")
	assert.Regexp(t, `^Calls served on time.*\|webnever full\|dbfull .*\|webrejected .*\|dbrejected`, strings.Join(seen.Titles, "|"))
	require.Len(t, seen.Dragged, len(seen.Titles))
	for _, view := range seen.Dragged {
		assert.InDeltaSlice(t, []float64{0.5, 1}, view[:], 0.01, "a drag stops at the edge, and zooms every chart")
	}
	assert.Greater(t, len(seen.Labels), 1)
	assert.Equal(t, seen.Labels, slices.Compact(slices.Clone(seen.Labels)))
	assert.True(t, seen.Reset)
	assert.Regexp(t, `^7\.\d+s to 7\.\d+s, phase 2: 1,200/soffered.*no limiter.*auto.*web: Held for </script>`, seen.Tip)
	assert.Contains(t, seen.Detail, "P99 target")
	assert.Contains(t, seen.Detail, "What "+markup+" decided, and why1sweb: Held for "+markup)
}
