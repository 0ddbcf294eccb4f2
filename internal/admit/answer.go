package admit

import (
	"strconv"
	"time"

	"github.com/weir/weir"
)

// StreamOutcome amends the judgement of a stream. With no event it is no
// success, since its lifetime would be taken for latency. After one, a deadline is
// only how long its caller chose to listen.
func StreamOutcome(o weir.Outcome, hadEvent bool) weir.Outcome {
	if o == weir.Success && !hadEvent || o == weir.Overload && hadEvent {
		return weir.Ignore
	}
	return o
}

// PushbackWait reads the value of grpc-retry-pushback-ms. What makes no sense is no wait.
func PushbackWait(text string) time.Duration {
	if text == "" {
		return 0
	}
	millis, _ := strconv.ParseInt(text, 10, 32) // the nearest value if out of range
	return time.Duration(max(millis, 0)) * time.Millisecond
}
