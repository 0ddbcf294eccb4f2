package httplimit

import (
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

// A Result is how a call ended, for [WithClassifier] to judge.
type Result struct {
	// Request is the call.
	Request *http.Request
	// Status is the response's status code, or zero if a client got no response.
	// For a gRPC error, which comes with 200, it is the status that stands for it.
	Status int
	// Err is what cut the call short, if anything did: the context's error, the
	// transport's, or [http.ErrAbortHandler] for any panic.
	Err error
	// Outcome is the default judgement.
	Outcome weir.Outcome
}

// judge gives the outcome of a call. pushback is set for a response that asks a
// client to slow down.
func (s *settings) judge(r *http.Request, status int, pushback bool, err error) weir.Outcome {
	var o weir.Outcome
	switch {
	case err != nil:
		o = admit.Interrupted(err)
	case status < http.StatusBadRequest:
		o = weir.Success
	case pushback, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		o = weir.Overload
	case status < http.StatusInternalServerError:
		o = weir.Ignore
	default:
		o = weir.Failure
	}
	if s.classify != nil {
		return s.classify(Result{r, status, err, o})
	}
	return o
}
