package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var sse = http.Header{"Content-Type": {"Text/Event-Stream; charset=utf-8"}}

// chunk is an event of OpenAI's chat completions.
func chunk(delta string) string {
	return `data: {"id":"1","choices":[{"index":0,"delta":` + delta + `,"finish_reason":null}]}` + "\n\n"
}

func TestServerSentEventsAreFoundHoweverTheyAreCut(t *testing.T) {
	for body, want := range map[string]int{
		"data: a\n\ndata:b\n\n":                            2,
		"id: 1\nevent: token\ndata: a\ndata: b\n\n":        1,
		": keep-alive\n\n:data: no\n\nretry: 1000\n\n":     0,
		"event: ping\ndata: {}\n\ndata: a\n\n":             1,
		"event: keep-alive-and-more\ndata: {}\n\n":         1,
		": " + strings.Repeat("data: ", 100) + "\n\n":      0,
		"database: a\n\n: ping\ndata: after a comment\n\n": 1,

		chunk(`{"role":"assistant"}`): 0,
		chunk(`{"role": "assistant", "content": "", "refusal": null}`) + chunk(`{"content":"Hi"}`): 1,
		chunk(`{"role":"assistant","content":"Hi"}`) + chunk(`{}`):                                 2,
		chunk(`{"role":"assistant","tool_calls":[{"index":0}]}`):                                   1,
		chunk(`{"content":"` + strings.Repeat("x", 2*longestOpening) + `"}`):                       1,
		"data: {\"choices\":[],\"prompt_filter_results\":[{}]}\n\n":                                0,
		"data: {\"choices\":[{\"text\":\"Hi\"}]}\n\n":                                              1,
		"data: {\"choices\":[\"yes\",\"no\"]}\n\n":                                                 1,
		"data: {\ndata: }\n\ndata:\n\n":                                                            2,
		"event: message_start\ndata: {}\n\nevent: content_block_delta\ndata: {}\n\n":               1,
		"event: response.output_item.added\ndata: {}\n\n":                                          0,
	} {
		for _, newline := range []string{"\n", "\r\n", "\r"} {
			body := strings.ReplaceAll(body, "\n", newline)
			whole := EventsOf(sse)
			assert.Equal(t, want > 0, whole.ScanString(body), "%q", body)
			for size := 1; size <= 5; size++ {
				events, found := EventsOf(sse), 0
				for i := 0; i < len(body); i += size {
					if events.ScanString(body[i:min(i+size, len(body))]) {
						found++
					}
				}
				assert.Equal(t, want, found, "%q in pieces of %d", body, size)
			}
		}
	}
}

func TestInOtherBodiesOnlyWhiteSpaceIsNoEvent(t *testing.T) {
	compressed := http.Header{"Content-Type": sse["Content-Type"], "Content-Encoding": {"gzip"}}
	for _, h := range []http.Header{{"Content-Type": {"application/x-ndjson"}}, compressed, {}} {
		events := EventsOf(h)
		assert.False(t, events.ScanString(""))
		assert.False(t, events.ScanString(" \r\n"))
		assert.True(t, events.ScanString("\n{}\n"))
		assert.True(t, events.ScanString("\x00"))
	}
}
