package trace_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	vegeta "github.com/tsenart/vegeta/v12/lib"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/trace"
)

const ms = time.Millisecond

// two is what every sample holds.
var two = []sim.Call{{At: 0, Work: 1500 * ms}, {At: 2250 * ms, Work: 20 * ms}}

const plainCSV = "time_s,latency_ms\n10,1500\n12.25,20\n"

func read(text string, c trace.Config) ([]sim.Call, string, error) {
	r, err := trace.NewReader(strings.NewReader(text), c)
	if err != nil {
		return nil, "", err
	}
	calls := slices.Collect(r.Calls())
	return calls, strings.Join(r.Notes(), "\n"), r.Err()
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func fromVegeta(encoder func(io.Writer) vegeta.Encoder) string {
	var out bytes.Buffer
	encode := encoder(&out)
	for _, c := range two {
		_ = encode(&vegeta.Result{Code: 200, Timestamp: time.Unix(1.7e9, 0).Add(c.At), Latency: c.Work, Body: []byte("a,\"b\"\n")})
	}
	return out.String()
}

type sample struct {
	text   string
	config trace.Config
}

func samples() map[string]sample {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plainCSV, ",", "\t"))
	const request = `10.0.0.1 - - [05/Mar/2024:10:00:00 +0100] "GET /a?rt=9.999 HTTP/1.1" 200 5 "-" "9.999" `
	return map[string]sample{
		"csv":                                {text: plainCSV},
		"start and end":                      {text: "Start (s),End (s)\n10,11.5\n12.25,12.27"},
		"json array":                         {text: "[\n  {\n    \"t_s\": 10, \"note\": \"]}\", \"took\": \"1.5s\"\n  },\n  {\"t_s\": 12.25, \"took\": \"20ms\"}\n]"},
		"a program's own log":                {text: `{"level":"info","msg":"up","t_s":1}` + "\n" + `{"level":"info","msg":"done","t_s":11.5,"took":"1.5s"}` + "\n" + `{"level":"info","msg":"done","t_s":12.27,"took":"20ms"}`},
		"a time named like nginx's duration": {"request_time,took\n10,1.5s\n12.25,20ms", trace.Config{Time: "request_time", TimeUnit: time.Second}},
		"said to be starts":                  {"time_s,request_time\n10,1.5\n12.25,0.02", trace.Config{TimeIsStart: true}},
		"gzip":                               {text: gzipped(plainCSV)},
		"utf-16 and tabs":                    {text: utf16},
		"out of order":                       {text: "time_s,latency_ms\n12.25,20\n10,1500"},
		"spreadsheet":                        {text: "\ufeffMarch, so far\r\n\r\nTime (s);Latency (ms)\r\n10;1.500,0\r\n;\r\n12,25;20\r\n"},
		"thousands":                          {text: "time_s,latency_ms\n10,\"1,500\"\n12.25,20"},
		"joined files":                       {text: "time_s,latency_ms\n10,1500\ntime_s,latency_ms\n12.25,20"},
		"units in the values":                {text: "ts_s,took\n10,1.5 s\n12.25,20ms"},
		"unix milliseconds":                  {text: "ts,durationMs\n1700000000000,1500\n1700000002250,20"},
		"unix nanoseconds":                   {text: "ts,duration_s\n1700000000000000001,1.5\n1700000002250000001,2e-2"},
		"zones":                              {text: "ts,took\n2024-03-05T10:00:00Z,1.5s\n2024-03-05T11:00:02.25+01:00,20ms"},
		"over midnight":                      {text: "ts,took\n31/12/2023 23:59:59,1.5s\n1/1/2024 00:00:01.25,20ms"},
		"one day either way":                 {text: "ts,took\n3/5/2024 1:00:00 PM,1.5s\n3/5/2024 1:00:02.25 PM,20ms"},
		"a given layout":                     {"ts,took\n1/2 23:59:59,1.5s\n2/2 00:00:01.25,20ms", trace.Config{TimeLayout: "2/1 15:04:05"}},
		"named and multiplied":               {"When,Tokens\n10,150\n12.25,2", trace.Config{Time: "when", TimeUnit: time.Second, Duration: "TOKENS", DurationUnit: 10 * ms}},
		"times of ending":                    {"time_s,latency_ms\n11.5,1500\n12.27,20", trace.Config{TimeIsEnd: true}},
		"sped up":                            {"time_s,latency_ms\n10,1500\n19,20", trace.Config{Speed: 4}},
		"json lines":                         {text: `{"ts_s":10,"tags":[{"ts_s":1}],"http":{"duration_ms":1500}}` + "\n\n" + `{"http":{"duration_ms":"20"},"ts_s":12.25}`},
		"nginx as json":                      {text: `{"msec":"1700000001.500","request_time":"1.500"}` + "\n" + `{"msec":"1700000002.270","request_time":"0.020"}`},
		"nginx":                              {text: request + "1.500 1.499 1700000001.500\n" + request + "0.020 - 1700000002.270"},
		"nginx with labels":                  {text: request + `1700000001.500 urt="0.001" rt=1.500` + "\n" + request + `1700000002.270 urt="-" rt=0.020`},
		"nginx, a given label":               {request + "1700000001.500 t=1.500\n" + request + "1700000002.270 t=0.020", trace.Config{Duration: "t"}},
		"vegeta":                             {text: fromVegeta(vegeta.NewEncoder)},
		"vegeta as json":                     {text: fromVegeta(vegeta.NewJSONEncoder)},
		"vegeta as csv":                      {text: fromVegeta(vegeta.NewCSVEncoder)},
	}
}

func TestEveryFormGivesTheSameCalls(t *testing.T) {
	for name, s := range samples() {
		calls, notes, err := read(s.text, s.config)
		require.NoError(t, err, name)
		for i := range calls {
			calls[i].Route = ""
		}
		assert.Equal(t, two, calls, name)
		assert.Contains(t, notes, "Read 2 calls", name)
		assert.Regexp(t, "stands in for service time|not measured", notes, name)
	}
}

func TestWhatIsUnclearOrBrokenIsAnError(t *testing.T) {
	zipped, results := gzipped(plainCSV), fromVegeta(vegeta.NewEncoder)
	for text, want := range map[string]string{
		"":                           "no calls",
		"time_s,latency_ms\n":        "no calls",
		"hello":                      "no format that weir knows",
		"ts,took\n0,1s\n3052,1s":     "line 3: ts: 3052 has no unit: give one, as in --time-unit",
		"time_s,request_time\n1,250": "line 2: request_time: 250 has no unit",
		"timeStamp,elapsed,label\n1.77237E+12,5,a": "has lost its last digits",
		"start_s,end_s\n5,4":                       "line 2: its start and end make a call of -1s",
		"a,b\n1,2":                                 `name one of "a, b" with --time`,
		"time_s,latency\n1,2":                      "line 2: latency: 2 has no unit",
		plainCSV + "13,-1":                         "line 4: latency_ms: -1 makes a call of -1ms",
		plainCSV + "13,NaN":                        `line 4: latency_ms: "NaN" is not a duration`,
		plainCSV + "13,1,5":                        "line 4: it has 3 columns",
		plainCSV + "13,\"1,5\"\n14,1.5":            `line 5: latency_ms: "1.5" is not written like`,
		plainCSV + "1e300,1":                       "line 4: time_s: 1e300 × 1s is out of range",
		plainCSV + "2024-03-05T10:00:00Z,1":        "line 4: time_s:",
		plainCSV + "13,\"1\n14,1\n":                "line 4: extraneous or missing",
		"time_s;latency_ms\n1;1.500":               "decimals or thousands",
		"time,latency_ms\n45356.41,1":              "--time-unit",
		"time_s,latency_ms\r1,2\r":                 "carriage return",
		"ts,took\n2024-03-05,1s":                   "not a date with a time of day",
		`{"ts_s":1,"took":"1s"}` + "\n{\"ts\":":    "line 2: it is not one whole JSON object",
		`{"ts_s":1,"took":"1s"}` + "\n{}":          `line 2: it has no "ts_s"`,
		zipped[:len(zipped)-9]:                     "unexpected EOF",
		results[:len(results)-3]:                   "result 2: unexpected EOF",

		"ts,took\n1/2/2024 23:59:00,1s\n2/2/2024 00:01:00,1s":                      "line 3: ts: day and month could be either way round",
		`::1 - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl/8"`: "add $request_time to log_format",
	} {
		_, _, err := read(text, trace.Config{})
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestBadLinesCanBeSkippedAndAreCounted(t *testing.T) {
	calls, notes, err := read("time_s,latency_ms\n9,n/a\n10,1500\n12.25,20\nTotal,1520", trace.Config{SkipBad: true})
	require.NoError(t, err)
	assert.Equal(t, two, calls)
	assert.Contains(t, notes, "Lines skipped: 2. The first was line 2")
}

func TestASpreadsheetErrorIsNoComment(t *testing.T) {
	for _, cell := range []string{"#DIV/0!", "#N/A", "#NAME?", "########"} {
		_, _, err := read("time_s,latency_ms\n10,5\n####\n# paused, then resumed\n"+cell+",20\n", trace.Config{})
		assert.Regexp(t, "^line 5: .*--skip-bad", err, cell)
	}
}

func TestCallsLoggedInOneSecondAreSpreadOverIt(t *testing.T) {
	calls, notes, err := read("time_s,latency_ms\n"+strings.Repeat("7,1\n", 1000)+"8,1", trace.Config{})
	require.NoError(t, err)
	assert.InDelta(t, 500*ms, calls[500].At, float64(60*ms))
	assert.Contains(t, notes, "steps of 1s")
}

func TestOneEndlessRecordIsRefused(t *testing.T) {
	testkit.LongSimulation(t)
	for _, start := range []string{plainCSV, `{"ts_s":1,"took":"1s"}` + "\n"} {
		_, _, err := read(start+strings.Repeat("1", 17<<20), trace.Config{SkipBad: true})
		assert.ErrorContains(t, err, "limit of 16 MB")
	}
}

// long is more calls than a reader holds, at the given microseconds.
func long(at func(i int) int) string {
	var text strings.Builder
	text.WriteString("time_us,latency_us\n")
	for i := range 540_000 {
		text.WriteString(strconv.Itoa(at(i)) + ",1\n")
	}
	return text.String()
}

func TestALongRecordingIsPutInOrderAsItStreams(t *testing.T) {
	testkit.LongSimulation(t)
	in := strings.NewReader(long(func(i int) int { return i + i%7*10_000 }))
	r, err := trace.NewReader(in, trace.Config{})
	require.NoError(t, err)
	assert.Positive(t, in.Len(), "it has not all been read")
	calls := slices.Collect(r.Calls())
	require.NoError(t, r.Err())
	assert.Len(t, calls, 540_000)
	assert.True(t, slices.IsSortedFunc(calls, func(a, b sim.Call) int { return int(a.At - b.At) }))
	assert.NotContains(t, strings.Join(r.Notes(), ""), "out of order")
}

func TestALongRecordingInReverseIsRefused(t *testing.T) {
	testkit.LongSimulation(t)
	_, _, err := read(long(func(i int) int { return 1e6 - i }), trace.Config{})
	assert.ErrorContains(t, err, "sort the recording by time")
}

func FuzzReader(f *testing.F) {
	for _, s := range samples() {
		f.Add(s.text, false)
	}
	for _, text := range logs() {
		f.Add(text, true)
	}
	f.Fuzz(func(t *testing.T, text string, skipBad bool) {
		calls, _, _ := read(text, trace.Config{SkipBad: skipBad})
		var latest time.Duration
		for _, c := range calls {
			require.GreaterOrEqual(t, c.At, latest)
			require.GreaterOrEqual(t, c.Work, time.Duration(0))
			latest = c.At
		}
	})
}

func ExampleReader() {
	r, err := trace.NewReader(strings.NewReader("time_s,latency_ms\n10.5,20\n10.0,35\n"), trace.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for call := range r.Calls() { // or pass them on as sim.Options.Calls
		fmt.Println(call.At, call.Work)
	}
	if err := r.Err(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 0s 35ms
	// 500ms 20ms
}
