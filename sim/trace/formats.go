package trace

import (
	"regexp"
	"time"
)

// A format says where one program's recordings keep each fact about a call.
//
// Fields are named without regard to case and punctuation, with dots between
// levels and "|" between alternatives, best first. "~name" is a field of that
// name at any level, whose name may go on to give its unit.
type format struct {
	name string

	// A recording is of this format if it has a call, and each of these fields.
	has []string
	// If its entries do not name their fields, sign matches one of its lines. The
	// names then come from the first of patterns to fit, or from a CSV header.
	sign     *regexp.Regexp
	patterns []string
	header   string

	// An entry is a call if it meets only, and does not meet except.
	only, except condition
	// strict makes an error of an entry with no duration. Otherwise it is taken
	// for one of the other messages that programs write among their calls.
	strict bool

	// Any two of start, end and duration place a call. Failing the first two, the
	// time is in logged, which is the end if loggedAtEnd.
	start, end, duration, logged string
	loggedAtEnd                  bool
	unit                         time.Duration // of the duration
	// orElse has the duration, in the same unit, of an entry that lacks the best one.
	orElse string
	// decimal says that durations have a decimal point. If none has, their unit is in doubt.
	decimal bool
	// prompt and output count tokens, from which a stream's duration is modelled.
	prompt, output string

	// path may also be a URL or a request line, and method only the first word of one.
	// Without a path, label names the route.
	method, path, label string
	// status is HTTP's. Without one, a call has failed if it meets failure.
	status            string
	failure, upgraded condition
	// outbound is met by a call that the service made to another.
	outbound condition
	// thread is set if the parts of a call follow it as label-0, label-1 and so on.
	thread string
}

// A condition is met if the field has one of the values, which have "|" between
// them and may end in "*", or have one at both ends. After "!", it must have a value
// that is none of them.
type condition struct{ field, values string }

// formats are tried in order.
var formats = []format{
	k6, jmeter, jmeterTransactions, noHeader(jmeter), noHeader(jmeterTransactions), jmeterXML, vegeta, vegetaCSV,
	caddy, traefikJSON, traefik, envoyJSON, envoy, haproxy, alb, albExported, classicELB,
	jaeger, zipkin, otel, otelRoots,
	apacheLTSV, nginx, structuredLog, plain, tokens,
}

// k6 writes a dozen metrics for each call, all stamped with its end. The status of a
// gRPC call is its code, and those that blame the caller are no failures.
var k6 = format{
	name: "k6 results",
	only: condition{"metric|metric_name", "http_req_duration|grpc_req_duration"},
	end:  "data.time|timestamp", duration: "data.value|metric_value", unit: time.Millisecond,
	method: "data.tags.method|method", path: "data.tags.name|name|data.tags.url|url", label: "data.tags.name|name",
	status:  "data.tags.status|status",
	failure: condition{"data.tags.expected_response|expected_response|data.tags.error_code|error_code|data.tags.status|status", "!true|0|1|3|5|6|7|9|10|11|12|16"},
}

// JMeter's Latency is only the time to the first byte. A transaction's row sums
// calls that have rows of their own.
var jmeter = format{
	name:   "JMeter results",
	has:    []string{"timeStamp", "label|responseCode"},
	except: condition{"responseMessage", "Number of samples in transaction*"},
	start:  "timeStamp", duration: "elapsed", unit: time.Millisecond,
	method: "label", path: "URL", label: "label", thread: "threadName",
	status: "responseCode", failure: condition{"success", "false"},
}

// jmeterTransactions is for a test that saved nothing else.
var jmeterTransactions = func() format {
	f := jmeter
	f.name, f.except = "JMeter's transactions", condition{}
	return f
}()

// noHeader is for the CSV of JMeter's older releases.
func noHeader(f format) format {
	f.sign = regexp.MustCompile(`^(\d{13}|\d{4}[-/][\d/:. -]+),\d+,.*,(true|false)(,|$)`)
	f.header = "timeStamp,elapsed,label,responseCode,responseMessage,threadName,dataType,success"
	return f
}

var jmeterXML = format{
	name:   "JMeter results",
	has:    []string{"lb"},
	except: condition{"rm", jmeter.except.values},
	start:  "ts", duration: "t", unit: time.Millisecond,
	label: "lb", status: "rc", failure: condition{"s", "false"},
}

var vegeta = format{
	name:  "vegeta results",
	has:   []string{"attack"},
	start: "timestamp", duration: "latency", unit: time.Nanosecond, strict: true,
	method: "method", path: "url", status: "code", failure: condition{"code", "0"},
}

var vegetaCSV = func() format {
	f := vegeta
	f.sign = regexp.MustCompile(`^\d{19},\d{1,3},\d+,\d+,\d+,`)
	f.header = "timestamp,code,latency,bytes_out,bytes_in,error,body,attack,seq,method,url,headers"
	return f
}()

// Caddy logs an error beside its call, with the same fields. Some releases give
// a WebSocket the status 0, which an empty answer also gets.
var caddy = format{
	name: "a Caddy log",
	has:  []string{"ts", "request.uri"},
	only: condition{"logger|msg", "http.log.access*|handled request"},
	end:  "ts", duration: "duration|latency", unit: time.Second,
	method: "request.method", path: "request.uri", status: "status",
	upgraded: condition{"resp_headers.Upgrade", `["websocket*`},
}

// Traefik gives the status 0 to a connection that it has handed over.
var traefikJSON = format{
	name:  "a Traefik log",
	has:   []string{"DownstreamStatus|OriginDuration|RequestPath", "StartUTC|StartLocal|RouterName|OriginDuration"},
	start: "StartUTC|StartLocal", logged: "time", loggedAtEnd: true, duration: "Duration", unit: time.Nanosecond,
	method: "RequestMethod", path: "RequestPath", status: "DownstreamStatus", upgraded: condition{"DownstreamStatus", "0"},
}

var traefik = format{
	name:     "a Traefik log",
	sign:     regexp.MustCompile(`\d{4}\] ".*" (\d+|-) ("[^"]*"|-) ("[^"]*"|-) \d+ms$`),
	patterns: []string{`*[{@start}] "{request}" {status} * {#duration}ms$`},
	start:    "start", duration: "duration", unit: time.Millisecond,
	path: "request", status: "status", upgraded: condition{"status", "0"},
}

// Envoy logs a plain TCP connection with no request.
var envoyJSON = format{
	name:   "an Envoy log",
	has:    []string{"~response flags|~response code details|~upstream service time|~x-envoy-upstream-service-time|upstream_cluster|~downstream remote address"},
	logged: "~start time|" + usualTime, duration: "~duration", unit: time.Millisecond,
	method: usualMethod, path: "~x-envoy-origin-path|" + usualPath,
	status: usualStatus, failure: condition{"~response code", "0"}, upgraded: condition{"~method", "-"},
	outbound: condition{"~upstream cluster", "outbound*"},
}

// Istio's releases put various words between the flags and the byte counts.
var envoy = format{
	name:     "an Envoy log",
	sign:     regexp.MustCompile(`\[\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+][\d:]+)\] "[^"]*" \d+ [-A-Z][A-Za-z,]* (.* )?\d+ \d+ \d+ `),
	patterns: []string{`*[{@start}] "{request}" {#status} {}* {#} {#} {#duration} {rest}`},
	start:    "start", duration: "duration", unit: time.Millisecond,
	path: "request", status: "status", failure: condition{"status", "0"}, upgraded: condition{"request", "- - *"},
	outbound: condition{"rest", `*" outbound*`},
}

// The last of HAProxy's five timers runs from the request's first byte, which the
// date gives, to the answer's last. An idle connection that times out is a bad request.
var haproxy = format{
	name:     "an HAProxy log",
	sign:     regexp.MustCompile(`\[\d\d/\w+/\d{4}:[\d:.]+\] .* (-?\d+/){4}\+?\d+ -?\d+ `),
	patterns: []string{`*[{@start}]* {#}/{#}/{#}/{#}/{#duration} {#status} *"{request}`, `*[{@start}]* {#}/{#}/{#}/{#}/{#duration} {#status} *`},
	start:    "start", duration: "duration", unit: time.Millisecond,
	path: "request", status: "status", failure: condition{"status", "-1"}, except: condition{"request", "<BADREQ>*"},
}

// An ALB's three timers are -1 if its target never answered. Old logs lack the start.
var alb = format{
	name: "an AWS Application Load Balancer log",
	sign: regexp.MustCompile(`^(https?|h2|grpcs?|wss?) \d{4}-\S+ (\S+ ){3}(-?[\d.]+ ){3}`),
	patterns: []string{
		`{} {@end} {} {} {} {#} {#duration} {#} {status} {} {} {} "{request}"*" {} {@start} "*`,
		`{} {@end} {} {} {} {#} {#duration} {#} {status} {} {} {} "{request}`,
	},
	start: "start", end: "end", duration: "duration", unit: time.Second, path: "request", status: "status",
}

// albExported has the columns of AWS's table for Athena.
var albExported = format{
	name:  alb.name,
	start: "request_creation_time", end: "time|timestamp", duration: "target_processing_time", unit: time.Second,
	method: "request_verb", path: "request_url|request", status: "elb_status_code",
}

var classicELB = format{
	name:     "an AWS Classic Load Balancer log",
	sign:     regexp.MustCompile(`^\d{4}-\S+Z \S+ \S+:\d+ \S+ (-?[\d.]+ ){3}(\S+ ){4}"`),
	patterns: []string{`{@start} {} {} {} {#} {#duration} {#} {status} {} {} {} "{request}`},
	start:    "start", duration: "duration", unit: time.Second,
	path: "request", status: "status", upgraded: condition{"request", "- - *"},
}

// otel covers OTLP's JSON and what the Go and Python SDKs print.
var otel = format{
	name:  "OpenTelemetry's server spans, of every service in the file",
	has:   []string{"spanId|SpanContext.SpanID|context.span_id"},
	only:  condition{"kind|SpanKind", "2|SPAN_KIND_SERVER|SpanKind.SERVER|SERVER"},
	start: "startTimeUnixNano|startTime", end: "endTimeUnixNano|endTime",
	method: "attributes.http.request.method|attributes.http.method", label: "name",
	path:    "attributes.http.route|attributes.url.path|attributes.http.target|attributes.http.url|attributes.url.full",
	status:  "attributes.http.response.status_code|attributes.http.status_code",
	failure: condition{"status.code|status.status_code", "2|STATUS_CODE_ERROR|ERROR"},
}

// otelRoots is for traces with no server span. A root's parent is absent, null or all zeros.
var otelRoots = func() format {
	f := otel
	f.name, f.only = "OpenTelemetry's root spans, since none at the start is a server's", condition{}
	f.except = condition{"parentSpanId|parent_id|Parent.SpanID", "!-|0000000000000000"}
	return f
}()

var jaeger = format{
	name:  "Jaeger's server spans, of every service in the file",
	has:   []string{"operationName"},
	only:  condition{"tags.span.kind", "server"},
	start: "startTime", duration: "duration", unit: time.Microsecond,
	method: "tags.http.request.method|tags.http.method", label: "operationName",
	path:   "tags.http.route|tags.url.path|tags.http.target|tags.http.url",
	status: "tags.http.response.status_code|tags.http.status_code", failure: condition{"tags.error", "true"},
}

var zipkin = format{
	name:  "Zipkin's server spans, of every service in the file",
	has:   []string{"localEndpoint.serviceName"},
	only:  condition{"kind", "SERVER"},
	start: "timestamp", duration: "duration", unit: time.Microsecond,
	method: "tags.http.method", path: "tags.http.route|tags.http.path|tags.http.target", label: "name",
	status: "tags.http.status_code", failure: condition{"tags.error", "*"},
}

// The names that people give to fields, best first.
const (
	usualStart    = "~start time|~start|~started at|~arrival time|~arrival|~arrived at"
	usualEnd      = "~msec|~time iso8601|~time local|~end time|~end|~ended at|~finished at"
	usualTime     = "~timestamp|~ts|~datetime|~time|~local time|~date|~at|~t"
	usualDuration = "~service time|~duration|~latency|~request time|~reqtime|~response time|~elapsed|~time taken|~took"
	usualMethod   = "~method|~request method|~http method|~verb|~request|~req"
	usualPath     = "~route|~request uri|~uri|~path|~request path|~url|~request url|~request|~req|~endpoint"
	usualLabel    = "~route|~endpoint|~operation"
	usualStatus   = "~status|~status code|~response code|~response status|~http status|~code"
)

// plain is any table or JSON whose fields have the usual names.
var plain = format{
	name: "a table", strict: true,
	start: usualStart, end: usualEnd, logged: usualTime, duration: usualDuration,
	method: usualMethod, path: usualPath, label: usualLabel, status: usualStatus,
}

// structuredLog is a program's own log, which it writes once it knows how long a call took.
var structuredLog = func() format {
	f := plain
	f.name, f.strict, f.loggedAtEnd = "a log", false, true
	f.has = []string{"level|severity|log.level", "msg|message"}
	return f
}()

// nginx is known by the names of its variables, and those that LTSV's users give them.
var nginx = func() format {
	f := structuredLog
	f.decimal = true
	f.name, f.duration, f.unit = "an nginx log", "~request time|~reqtime|"+usualDuration+"|~apptime|~upstream response time", time.Second
	f.orElse = "~response time|~apptime|~upstream response time"
	f.has = []string{"~request time|~reqtime|~apptime|~upstream response time|~upstreamtime|~body bytes sent|~body bytes"}
	return f
}()

// apacheLTSV has nginx's labels, but its time is the start, and its reqtime is in whole seconds.
var apacheLTSV = format{
	name:  "an Apache log",
	has:   []string{"reqtime_microsec"},
	start: "time", duration: "reqtime_microsec",
	method: usualMethod, path: usualPath, status: usualStatus,
}

// tokens is a trace of an LLM server that gives each call's size, and not its duration.
var tokens = func() format {
	f := plain
	f.name, f.duration = "a trace of tokens", ""
	f.prompt = "~context tokens|~prompt tokens|~input tokens|~request tokens|~input length|~num prefill tokens"
	f.output = "~generated tokens|~completion tokens|~output tokens|~response tokens|~output length|~num decode tokens"
	return f
}()
