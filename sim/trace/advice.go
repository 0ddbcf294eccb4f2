package trace

import (
	"errors"
	"regexp"
)

// advice is for files that people will try, and that cannot be replayed as they are.
var advice = []struct {
	sign *regexp.Regexp
	text string
}{
	{regexp.MustCompile(`^(PK\x03\x04|BZh\d|\(\x{fffd}/\x{fffd}|\x{fffd}7zXZ|PAR1)`), "this is packed in a way that weir does not read: unpack it, or export it as CSV. Only gzip can stay as it is"},
	{regexp.MustCompile(`^\{"log":"`), "this is Docker's wrapping of a log: unwrap it, as jq -j .log does"},
	{regexp.MustCompile(`"(message|textPayload)": ?"[^"]*\\"[A-Z]+ \S+ HTTP/`), "this is a log collector's wrapping of a log: unwrap it, as jq -r '.message // .textPayload' does"},
	{regexp.MustCompile(`(?m)^version: 1\s*$`), "this is a scenario, not a recording: play it with weir sim"},
	{regexp.MustCompile(`"root_group"|http_req_duration\.{3}`), "this is k6's summary, which has no single calls: run k6 with --out json=FILE or --out csv=FILE"},
	{regexp.MustCompile(`"type": ?"(Point|Metric)"|metric_name.timestamp`), "these k6 results have no http_req_duration at their start: keep only its lines, and any header"},
	{regexp.MustCompile(`(?m)^"?(Label"?,"?# Samples|Type"?,"?Name"?,"?Request Count|Timestamp,User Count)|^summary [+=] `), "this is a load test's summary, which has no single calls: save each call instead, as jmeter -l FILE does"},
	{regexp.MustCompile(`http\.log\.access\S*\s+handled request`), "this is Caddy's console form: put \"format json\" in its log directive"},
	{regexp.MustCompile(`\[\d\d/\w+/\d{4}:[\d:.]+\] \S+ \S+ -?\d+/-?\d+/\+?\d+ |Connect from \S+ to `), "this HAProxy log is of connections, not calls: use \"mode http\" and \"option httplog\""},
	{regexp.MustCompile(`haproxy\[\d+\]`), "this HAProxy log is not in the form of \"option httplog\": use that, or log JSON with %Ts.%ms as start and %Ta as duration_ms"},
	{regexp.MustCompile(`\[\d{4}-\d\d-\d\dT[\d:.]+Z\] `), "this looks like an Envoy log in a form of its own: use the default form, or json_format with start_time, duration and response_flags"},
	{regexp.MustCompile(`(?m)^(tls \d\.\d \d{4}-|\d{4}-\S+Z \S+ \d+ \d+ TLS)`), "this AWS log is of connections, not calls: use an Application Load Balancer's access log"},
	{regexp.MustCompile(`(?m)^#Fields: `), "this is a W3C log, as IIS and CloudFront write: convert it to CSV with the date and time in one column, and give --time-is-end"},
	{regexp.MustCompile(`"resource(Metrics|Logs)"|(?m)^\s*(Span #\d|traceId: '|Activity\.TraceId:)`), "these are not OpenTelemetry's JSON spans: send traces to the collector's file exporter"},
	{regexp.MustCompile(`\[\d\d/\w+/\d{4}:[\d:]{8} [-+]\d{4}\] "`), "this access log has no duration that weir can find. " +
		"In nginx, add $request_time to log_format. In Apache, log %{end:%d/%b/%Y:%T %z}t and rt=%D, and give --duration rt --duration-unit 1us"},
}

var errUnknown = errors.New("this is no format that weir knows: convert it to CSV with a header such as start,duration_ms,route")

// advise returns nil if it has nothing to say about a recording that begins with head.
func advise(head []byte) error {
	for _, a := range advice {
		if a.sign.Match(head) {
			return errors.New(a.text)
		}
	}
	return nil
}
