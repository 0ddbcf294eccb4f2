package main

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
)

// longPolls is a healthy service of 4 workers, beside 30 long polls that need none.
func longPolls() string {
	var text strings.Builder
	text.WriteString("time_ms,duration_ms,path\n")
	for ms := 0; ms < 60_000; ms += 20 {
		fmt.Fprintf(&text, "%d,30,/orders/%[1]d\n", ms)
		if ms%500 == 0 {
			fmt.Fprintf(&text, "%d,15000,/events\n", ms+1)
		}
	}
	return text.String()
}

func TestReplayWarnsOfRoutesThatCannotBeUsingTheWorkers(t *testing.T) {
	testkit.LongSimulation(t)
	got := invoke(t, longPolls(), "replay", "-", "--workers", "4")
	assert.Regexp(t, `Warning: on average the recording has 2\d.* go to /events \(2\d\), /orders/\{id\} \(1.2\).*--unpooled`, got.out)

	got = invoke(t, longPolls(), "replay", "-", "--workers", "4", "--unpooled", "/events")
	assert.NotContains(t, got.out, "Warning")
	assert.Regexp(t, `\n/orders/\{id\} +no limiter +3,000 +0.0% +0.0% +0.0% `, got.out)
	assert.Regexp(t, `\n/events +no limiter +120 +0.0% +0.0% +0.0% `, got.out)
}

func TestReplayTakesOnlyTheServiceFromAScenario(t *testing.T) {
	testkit.LongSimulation(t)
	for _, traffic := range []string{"callers: 1000", "rate: 9k/s"} {
		file := scenarioFile(t, "version: 1\ntimeout: 1m\nworkers: 40\nservice: 1s\nphases: {for: 10s, "+traffic+"}")
		got := invoke(t, longPolls(), "replay", "-", "--scenario", file)
		assert.Regexp(t, `\nno limiter +0.0% +100.0% `, got.out, got.err)
	}
}

func TestReplayPutsEachRouteOnItsResourceInAScenario(t *testing.T) {
	testkit.LongSimulation(t)
	file := scenarioFile(t, `
version: 1
timeout: 20s
resources: [{name: db, workers: 2}, {name: bank, workers: 2}]
routes:
  - {name: "GET /orders/7?full=1", rate: 1/s, steps: [{service: 2s}, {resource: db, service: 1s}]}
  - {name: /pay/*, resource: bank, service: 1s}
phases: {for: 1s}`)
	var recording strings.Builder
	for ms := 0; ms < 30_000; ms += 100 {
		fmt.Fprintf(&recording, "%d,400,/pay/card\n", ms)
	}
	got := invoke(t, longPolls()+recording.String(), "replay", "-", "--scenario", file)
	require.Zero(t, got.status, got.err)
	assert.Regexp(t, `\nGET /orders/7\?full=1 +no limiter +3,000 +0.0% +0.0% +0.0% +(29|30)[.\d]*ms`, got.out)
	assert.Regexp(t, `\n/pay/\* +no limiter +300 +9\d.\d% `, got.out, "it is sent twice what the bank can take")
	assert.Regexp(t, `\ndb +no limiter +2\d.\d% +never\n`, got.out, "a third of each order is on it")
	assert.Contains(t, got.out, "no worker: /events.")

	got = invoke(t, longPolls(), "replay", "-", "--scenario", "report-flood")
	assert.Contains(t, got.err, "the recording has /orders/{id}, /events")
}

func TestReplayPlaysTokensAsStreams(t *testing.T) {
	got := invoke(t, "time_s,prompt_tokens,completion_tokens\n0,1000,50\n", "replay", "-", "--workers", "1", "--per-prompt-token", "1ms", "--per-output-token", "20ms")
	assert.Regexp(t, `first event p99\nno limiter .* (2|1\.9\d|2\.0\d)s +1\.0\ds +1\.0\ds\n`, got.out, got.err)
}

func TestTuneTakesARecording(t *testing.T) {
	testkit.LongSimulation(t)
	got := invoke(t, longPolls(), "tune", "-", "--workers", "4", "--pooled", "/orders/*", "--speed", "5", "--candidates", "12")
	require.Zero(t, got.status, got.err)
	assert.Regexp(t, `(?s)^Read 3,120 calls.*5× speed.*On the recording itself.*adaptive.New`, got.out)
}

// BenchmarkReplayAMillionCalls times the whole command: reading, and five runs.
func BenchmarkReplayAMillionCalls(b *testing.B) {
	for _, format := range []struct{ name, header, line string }{
		{"csv", "start,latency_ms,path,status\n", "%[1]s,%[3]d,/orders/%[2]d,200\n"},
		{"json", "", `{"time":"%s","request":"GET /orders/%d HTTP/1.1","status":"200","request_time":"0.0%d"}` + "\n"},
		{"envoy", "", `[%s] "GET /orders/%d HTTP/1.1" 200 - 0 12 %d 9 "-" "curl/8.5.0" "id" "example.com" "192.0.2.9:80"` + "\n"},
	} {
		b.Run(format.name, func(b *testing.B) {
			recording := []byte(format.header)
			for i := range 1_000_000 {
				recording = fmt.Appendf(recording, format.line, time.UnixMilli(1.7e12+int64(i)).UTC().Format(time.RFC3339Nano), i, 10+i%17)
			}
			for b.Loop() {
				require.Zero(b, run(b.Context(), []string{"replay", "-", "--workers", "32"}, streams{bytes.NewReader(recording), io.Discard, b.Output()}))
			}
		})
	}
}
