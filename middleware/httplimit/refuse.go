package httplimit

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

var refusalBodies = func() (bodies [weir.NumReasons][]byte) {
	for reason := range bodies {
		bodies[reason] = []byte(weir.Reject(weir.Reason(reason), 0).Error() + "\n")
	}
	return bodies
}()

// Refuse answers a request for which a gate returned err: 429 if the caller has
// used up an allowance and otherwise 503, with the reason as plain text and, unless
// waiting cannot help, a jittered Retry-After. An error that is neither a refusal
// nor a context's gets 500.
func Refuse(w http.ResponseWriter, _ *http.Request, err error) {
	reason, wait := weir.Deadline, time.Duration(0)
	if rejection := admit.RejectionOf(err); rejection != nil {
		reason, wait = rejection.Reason(), rejection.RetryAfter()
	} else if !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		http.Error(w, "weir: the gate failed", http.StatusInternalServerError)
		return
	}
	status := http.StatusServiceUnavailable
	if reason.Exhausted() {
		status = http.StatusTooManyRequests
	}
	// Refusal is the hot path under overload, so the values share one allocation.
	values := []string{"text/plain; charset=utf-8", strconv.FormatInt(admit.Jitter(wait, time.Second, time.Second), 10)}
	h := w.Header()
	h["Content-Type"] = values[:1:1]
	if admit.WorthRetrying(reason) {
		h["Retry-After"] = values[1:]
	}
	w.WriteHeader(status)
	_, _ = w.Write(refusalBodies[reason]) // a caller that has gone needs no answer
}
