package trace_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/trace"
)

// three is what every log holds. The calls end in another order than they start,
// so taking one time for the other shows.
var three = []sim.Call{
	{At: 0, Work: 5 * time.Second, Route: "GET /items/{id}"},
	{At: time.Second, Work: time.Second, Route: "GET /items/{id}"},
	{At: 4 * time.Second, Work: 3 * time.Second, Route: "GET /search", Outcome: weir.Failure},
}

// each writes a line for each of three, filling in the <words> of template.
func each(template string) string {
	var out strings.Builder
	for i, c := range three {
		pairs := []string{
			"<path>", []string{"/items/7?a=1", "/items/9", "/search"}[i], "<status>", []string{"200", "200", "500"}[i],
			"<s>", fmt.Sprintf("%.3f", c.Work.Seconds()), "<ms>", fmt.Sprint(c.Work.Milliseconds()),
			"<us>", fmt.Sprint(c.Work.Microseconds()), "<ns>", fmt.Sprint(c.Work.Nanoseconds()),
		}
		start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).Add(c.At)
		for name, at := range map[string]time.Time{"start": start, "end": start.Add(c.Work)} {
			pairs = append(pairs, "<"+name+">", at.Format("2006-01-02T15:04:05.000Z"), "<"+name+" unix>", fmt.Sprint(at.Unix()), "<"+name+" clf>", at.Format("02/Jan/2006:15:04:05"),
				"<"+name+" date>", at.Format("2006/01/02 15:04:05.000"))
		}
		out.WriteString(strings.NewReplacer(pairs...).Replace(template) + "\n")
	}
	return out.String()
}

func list(template string) string { return strings.TrimSuffix(each(template+","), ",\n") }

func logs() map[string]string {
	const (
		otlpSpan = `{"spanId":"a1","kind":%s,"name":"GET","startTimeUnixNano":"<start unix>000000000","endTimeUnixNano":"<end unix>000000000","attributes":[` +
			`{"key":"http.request.method","value":{"stringValue":"GET"}},{"key":"url.path","value":{"stringValue":"<path>"}},{"key":"http.response.status_code","value":{"intValue":"<status>"}}]}`
		albStart    = `h2 <end> app/lb/1 192.0.2.1:1 192.0.2.2:80 0.000 <s> 0.000 <status> <status> 5 9 "GET https://example.com:443<path> HTTP/2.0" "a 1 b" - - arn "Root=1"`
		jmeterNames = "timeStamp,elapsed,label,responseCode,responseMessage,threadName,dataType,success,URL,Latency\n"
	)
	server, client := fmt.Sprintf(otlpSpan, "2"), fmt.Sprintf(otlpSpan, "3")
	return map[string]string{
		"k6 results/json": `{"type":"Metric","data":{"name":"http_req_duration","type":"trend"},"metric":"http_req_duration"}` + "\n" +
			each(`{"metric":"http_req_waiting","type":"Point","data":{"time":"<end>","value":1,"tags":null}}`+"\n"+
				`{"metric":"http_req_duration","type":"Point","data":{"time":"<end>","value":<ms>,"tags":{"method":"GET","name":"http://a<path>","status":"<status>"}}}`),
		"k6 results/csv": "metric_name,timestamp,metric_value,method,name,status\n" + each("vus,<end unix>,1,,,\nhttp_req_duration,<end unix>,<ms>.000000,GET,${}<path>,<status>"),

		"JMeter results/csv": jmeterNames + each("<start unix>000,<ms>,GET <path>,<status>,OK,T 1-1,text,true,null,1\n<start unix>000,1,GET <path>-0,302,OK,T 1-1,text,true,null,1\n"+
			`<start unix>000,9,Buy,200,"Number of samples in transaction : 1, number of failing samples : 0",T 1-1,,true,null,0`),
		"JMeter results/no header": each("<start unix>000,<ms>,GET <path>,<status>,OK,T 1-1,text,true,12,1"),
		"JMeter results/dates":     each("<start date>,<ms>,GET <path>,<status>,OK,T 1-1,text,true,12,1"),
		"JMeter results/urls":      jmeterNames + each("<start unix>000,<ms>,GET a page,<status>,OK,T 1-1,text,true,http://a<path>,1"),
		"JMeter results/xml with bodies": "<?xml version=\"1.1\" encoding=\"UTF-8\"?>\n<testResults>\n" +
			each(`<sample t="<ms>" ts="<start unix>000" lb="GET&#x20;<path>" rc="<status>"><responseData>&#x1f;&#x0;`+"\xff"+`</responseData></sample>`+
				`<sample t="9" ts="1" lb="Buy" rm="Number of samples in transaction : 1"/>`),
		"JMeter results/xml": "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testResults version=\"1.2\">\n" +
			each(`<sample t="9" ts="1" lb="Buy"><httpSample t="<ms>" lt="1" ts="<start unix>000" s="true" lb="GET <path>" rc="<status>"><httpSample t="1" ts="1" lb="a"/></httpSample></sample>`),

		"a Caddy log": `{"level":"info","ts":1772366399.5,"msg":"serving"}` + "\n" +
			each(`web-1  | {"level":"info","ts":<end unix>.0,"logger":"http.log.access","request":{"method":"GET","uri":"<path>","headers":{"A":["b"]}},"duration":<s>,"size":1,"status":<status>}`) +
			`{"level":"error","ts":1772366407.0,"logger":"http.log.error","request":{"method":"GET","uri":"/search"},"duration":3.0,"status":502}` + "\n" +
			`{"level":"info","ts":1772366499.5,"msg":"handled request","request":{"method":"GET","uri":"/live"},"duration":90,"size":0,"status":0,"resp_headers":{"Upgrade":["websocket"]}}`,
		"a Traefik log/json": "time=\"now\" level=info msg=\"Starting\"\n" +
			each(`{"DownstreamStatus":<status>,"Duration":<ns>,"OriginDuration":1,"RequestMethod":"GET","RequestPath":"<path>","StartUTC":"<start>","time":"<end>"}`),
		"a Traefik log/text": each(`192.0.2.1 - - [<start clf> +0000] "GET <path> HTTP/2.0" <status> 9 "-" "an agent 7ms" 3 "app@file" "http://192.0.2.2" <ms>ms`) +
			`192.0.2.1 - - [01/Mar/2026:12:00:09 +0000] "GET /live HTTP/1.1" 0 0 "-" "-" 4 "app@file" - 90000ms`,

		"an Envoy log/text": "[2026-03-01 11:59:00.000][1][info][main] starting\n" + each(`[<start>] "GET <path> HTTP/1.1" <status> - 0 12 <ms> 1 "-" "curl" "id" "a" "b"`) +
			`[2026-03-01T12:00:00.000Z] "- - -" 0 - 87 254 90000 - "-" "-" "-" "-" "b"`,
		"an Envoy log/istio":     each(`[pod/a/istio-proxy] [<start>] "GET <path> HTTP/2" <status> UF,URX via_upstream - "-" 0 12 <ms> - "-" "curl" "id" "a" "b" inbound|80|| - default`),
		"an Envoy log/old istio": each(`[<start>] "GET <path> HTTP/1.1" <status> - "-" "-" 0 12 <ms> 1 "-" "curl" "id" "a" "b"`),
		"an Envoy log/json": each(`{"duration":<ms>,"method":"GET","path":"<path>","response_code":<status>,"response_flags":"-","start_time":"<start>","upstream_service_time":"1"}`) +
			`{"duration":90000,"method":null,"path":null,"response_code":0,"response_flags":"-","start_time":"2026-03-01T12:00:00.000Z"}`,
		"an Envoy log/collected": each(`{"timestamp":"<end>","jsonPayload":{"duration":<ms>,"method":"GET","path":"<path>","response_code":<status>,"response_flags":"-","start_time":"<start>"}}`),
		"an HAProxy log": "Mar  1 11:59:00 lb haproxy[7]: Proxy web started.\n" +
			each(`Mar  1 12:00:09 lb haproxy[7]: 192.0.2.1:4 [<start clf>.000] web~ app/a 0/0/-1/1/<ms> <status> 12 - - ---- 3/3/2/2/0 0/0 {a|b} "GET <path> HTTP/1.1"`) +
			`Mar  1 12:00:59 lb haproxy[7]: 192.0.2.1:4 [01/Mar/2026:12:00:09.000] web~ web/<NOSRV> -1/-1/-1/-1/50001 408 12 - - cR-- 3/3/2/2/0 0/0 "<BADREQ>"`,

		"an AWS Application Load Balancer log":            each(albStart + ` "-" "-" 0 <start> "forward" "-" "-"`),
		"an AWS Application Load Balancer log/old":        each(albStart),
		"an AWS Application Load Balancer log/unanswered": each(strings.Replace(albStart, "0.000 <s> 0.000", "-1 -1 -1", 1) + ` "-" "-" - <start> "forward"`),
		"an AWS Application Load Balancer log/athena": "time,target_processing_time,elb_status_code,request_verb,request_url,request_creation_time\n" +
			each("<end>,<s>,<status>,GET,http://a:80<path>,<start>"),
		"an AWS Classic Load Balancer log": each(`<start> lb 192.0.2.1:1 192.0.2.2:80 0.00007 <s> 0.00005 <status> <status> 0 29 "GET http://a:80<path> HTTP/1.1" "curl" - -`),

		"an nginx log/text": "2026/03/01 11:59:00 [notice] 1#1: start worker processes\n" +
			each(`192.0.2.1 - - [<end clf> +0000] "GET <path> HTTP/1.1" <status> 404 "-" "curl" 310 <s> [app-80] [] 192.0.2.2:80 9 0.001 200 id`) +
			`192.0.2.1 - - [01/Mar/2026:13:00:00 +0000] "GET /live HTTP/1.1" 101 12 "-" "curl" 310 3600.000`,
		"an nginx log/ltsv":                    each("time:[<end clf> +0000]\treq:GET <path> HTTP/1.1\tstatus:<status>\tapptime:-\treqtime:<s>"),
		"an nginx log/upstream only":           each(`{"time_local":"[<end clf> +0000]","uri":"<path>","request":"GET <path> HTTP/1.1","status":<status>,"upstream_response_time":"0.000, - : <s>"}`),
		"an nginx log/fields that come and go": strings.Replace(each("time:<end>\tmethod:get\turi:<path>\tstatus:<status>\tapptime:<s>"), "apptime:", "apptime:-\treqtime:", 1),
		"an Apache log":                        each("time:[<start clf> +0000]\treq:GET <path> HTTP/1.1\tstatus:<status>\treqtime:0\treqtime_microsec:<us>"),
		"an nginx log/json":                    each(`{"@timestamp":"<end>","request_method":"GET","url":"<path>","status":"<status>","responsetime":<s>,"upstreamtime":"-"}`),

		"OpenTelemetry's server spans/a batch to a line": each(`{"resourceSpans":[{"resource":{},"scopeSpans":[{"spans":[` + client + "," + server + `]}]}]}`),
		"OpenTelemetry's server spans/indented":          "{\n\"resourceSpans\": [{\"scopeSpans\": [{\"spans\": [\n" + list(fmt.Sprintf(otlpSpan, `"SPAN_KIND_SERVER"`)) + "\n]}]}]\n}",
		"OpenTelemetry's server spans/go": each(`{"Name":"GET","SpanContext":{"SpanID":"a1"},"SpanKind":2,"StartTime":"<start>","EndTime":"<end>","Attributes":[{"Key":"http.method","Value":{"Type":"STRING","Value":"GET"}},` +
			`{"Key":"http.target","Value":{"Type":"STRING","Value":"<path>"}},{"Key":"http.status_code","Value":{"Type":"INT64","Value":<status>}}]}`),
		"OpenTelemetry's server spans/python": each(" * Serving\n{\n \"name\": \"GET <path>\",\n \"context\": {\"span_id\": \"0x1\"},\n \"kind\": \"SpanKind.SERVER\",\n" +
			" \"start_time\": \"<start>\",\n \"end_time\": \"<end>\",\n \"attributes\": {\n  \"http.status_code\": <status>\n }\n}"),
		"OpenTelemetry's root spans": `{"spans":[` + strings.ReplaceAll(list(client+`,{"parentSpanId":"a1",`+client[1:]), "\n", "") + `]}`,
		"Jaeger's server spans": "{\"data\": [{\"spans\": [\n" + list(`{"operationName":"GET <path>","startTime":<start unix>000000,"duration":<us>,`+
			`"tags":[{"key":"span.kind","type":"string","value":"server"},{"key":"http.status_code","type":"int64","value":<status>}]}`) + "]}]}",
		"Zipkin's server spans": "[" + list(`{"kind":"SERVER","timestamp":<start unix>000000,"duration":<us>,"localEndpoint":{"serviceName":"a"},`+
			`"tags":{"http.method":"GET","http.path":"<path>","http.status_code":"<status>"}}`) + "]",

		"a table": "Start,Latency (ms),Method,URL,Status Code\n" + each("<start>,<ms>,GET,https://example.com<path>,<status>.0"),
	}
}

func TestEveryFormatGivesTheSameCallsWithNoConfig(t *testing.T) {
	for name, text := range logs() {
		t.Run(name, func(t *testing.T) {
			for _, text := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
				calls, notes, err := read(text, trace.Config{})
				require.NoError(t, err)
				assert.Equal(t, three, calls)
				format, _, _ := strings.Cut(name, "/")
				assert.Contains(t, notes, "Read 3 calls from "+format)
			}
		})
	}
}

func TestWhatIsLeftOutIsCounted(t *testing.T) {
	_, notes, err := read(logs()["an nginx log/text"], trace.Config{})
	require.NoError(t, err)
	assert.Contains(t, notes, "such as WebSockets: 1.")
	assert.Contains(t, notes, "not calls: 1.")
	assert.Contains(t, notes, "fail here after the same work: 1.")
}

func TestASidecarsOutboundCallsAreNotedAmongInboundOnes(t *testing.T) {
	for _, line := range []string{
		`[<start>] "GET <path> HTTP/2" 200 - via_upstream - "-" 0 12 <ms> - "-" "curl" "id" "a" "b" <way>|80||a - outbound_.80_._.a default`,
		`{"start_time":"<start>","duration":<ms>,"upstream_cluster":"<way>|80||a"}`,
	} {
		gateway := each(strings.Replace(line, "<way>", "outbound", 1))
		_, notes, err := read(gateway, trace.Config{})
		require.NoError(t, err)
		assert.NotContains(t, notes, "made to others")

		_, notes, err = read(gateway+each(strings.Replace(line, "<way>", "inbound", 1)), trace.Config{})
		require.NoError(t, err)
		assert.Contains(t, notes, "made to others, and that are played as its own: 3.")
	}
}

func TestK6CallsWithNoHTTPStatusCanFail(t *testing.T) {
	for tags, want := range map[string]weir.Outcome{
		`"method":"Add","status":"0"`:              weir.Success,
		`"method":"Add","status":"5"`:              weir.Success,
		`"method":"Add","status":"14"`:             weir.Failure,
		`"status":"0","error_code":"1212"`:         weir.Failure,
		`"status":"0","expected_response":"false"`: weir.Failure,
	} {
		calls, _, err := read(`{"metric":"grpc_req_duration","data":{"time":"2026-03-01T12:00:00Z","value":1,"tags":{"name":"/shop.Cart/Add",`+tags+`}}}`, trace.Config{})
		require.NoError(t, err)
		assert.Equal(t, []sim.Call{{Work: ms, Route: "/shop.Cart/Add", Outcome: want}}, calls, tags)
	}
}

func TestOnlyALogsLastLineMayBeCutShort(t *testing.T) {
	log := logs()["k6 results/json"]
	calls, notes, err := read(log+`{"metric":"http_req_dur`, trace.Config{})
	require.NoError(t, err)
	assert.Equal(t, three, calls)
	assert.Contains(t, notes, "cut short, and was left out (line 8")

	_, _, err = read(log+`{"metric":"http_req_dur`+"\n"+log, trace.Config{})
	assert.ErrorContains(t, err, "line 8: it is not one whole JSON object")
}

func TestAdviceFitsTheFile(t *testing.T) {
	for want, text := range map[string]string{
		"--out json":        "{\n \"root_group\": {},\n \"metrics\": {\"http_req_duration\": {\"avg\": 1}}\n}",
		"jmeter -l":         "Label,# Samples,Average\nHome,10,5\n",
		"jq -j .log":        `{"log":"192.0.2.1 - - [01/Mar/2026:12:00:00 +0000] \"GET / HTTP/1.1\" 200 1 0.001\n","stream":"stdout","time":"2026-03-01T12:00:00Z"}`,
		"jq -r":             `{"message":"[2026-03-01T12:00:00.000Z] \"GET / HTTP/1.1\" 200 - 0 0 180 179","time":"2026-03-01T12:00:00Z"}`,
		"file exporter":     "{\n  traceId: '3f1f',\n  duration: 85.6\n}",
		"format json":       "2026/03/01 12:00:00.000\tINFO\thttp.log.access\thandled request\t" + `{"request": {"uri": "/"}, "duration": 0.1, "size": 1}`,
		"mode http":         `haproxy[7]: 192.0.2.1:4 [01/Mar/2026:12:00:00.000] web app/a 0/0/5007 212 -- 0/0/0/0/3 0/0`,
		"json_format":       `[2026-03-01T12:00:00.000Z] "GET / HTTP/1.1" 200 took 5`,
		"W3C":               "#Version: 1.0\n#Fields: date time cs-uri-stem time-taken\n2026-03-01 12:00:00 / 5",
		"In Apache":         `192.0.2.1 - - [01/Mar/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl" 1234`,
		"weir sim":          "version: 1\nphases:\n  - {for: 1s, rate: 5/s}",
		"unpack it":         "PK\x03\x04\x00",
		"convert it to CSV": "I, [2026-03-01T12:00:00 #1] INFO -- : Completed 200 OK in 5ms",
	} {
		_, _, err := read(text, trace.Config{})
		require.ErrorContains(t, err, want)
		if want != "In Apache" {
			assert.NotContains(t, err.Error(), "nginx")
		}
	}
}

func TestAMistypedFlagIsNotBlamedOnTheFile(t *testing.T) {
	_, _, err := read(logs()["an nginx log/text"], trace.Config{Route: "uri"})
	assert.ErrorContains(t, err, `no column is called "uri"`)
}

func TestTokensMakeStreams(t *testing.T) {
	want := []sim.Call{
		{Work: 400*ms + 10*30*ms, Events: 10, FirstEvent: 400*ms + 30*ms},
		{At: time.Second, Work: 30 * ms, Events: 1, FirstEvent: 30 * ms},
	}
	calls, notes, err := read("time_s,ContextTokens,GeneratedTokens\n0,4000,10\n1,0,0", trace.Config{})
	require.NoError(t, err)
	assert.Equal(t, want, calls)
	assert.Contains(t, notes, "not measured")

	calls, _, err = read("time_s,in,out,took\n0,400,10,1s\n1,0,0,1s", trace.Config{PromptTokens: "in", OutputTokens: "out", PerPromptToken: ms})
	require.NoError(t, err)
	assert.Equal(t, want, calls)

	_, _, err = read("time_s,output_length\n0,-1", trace.Config{})
	assert.ErrorContains(t, err, `line 2: output_length: "-1" is not a number of tokens`)
}
