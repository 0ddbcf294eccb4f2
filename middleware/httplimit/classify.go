package httplimit

import (
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/web"
)

// A Result is how a call ended, for [WithClassifier] to judge.
type Result struct {
	// Request is the call.
	Request *http.Request
	// Status is the response's status code, or zero if a client got no response.
	// For a gRPC error, which comes with 200, it is the status that stands for it.
	Status int
	// Err is what cut the call short, if anything did: the context's error, the
	// transport's, [os.ErrDeadlineExceeded] for a server's WriteTimeout, or
	// [http.ErrAbortHandler] for any panic.
	Err error
	// Outcome is the default judgement.
	Outcome weir.Outcome
}

// judge gives the outcome of a call. pushback is set for an error status that asks
// a client to slow down.
func (s *settings) judge(r *http.Request, status int, pushback bool, err error) weir.Outcome {
	o := outcomeOf(status, err)
	if err == nil && pushback {
		o = weir.Overload
	}
	return s.amend(Result{r, status, err, o})
}

// outcomeOf is the default judgement of a call that met no pushback.
func outcomeOf(status int, err error) weir.Outcome {
	if err != nil {
		return weir.OutcomeOf(err)
	}
	return web.Outcome(status)
}

// amend gives the user's classifier its say.
func (s *settings) amend(r Result) weir.Outcome {
	if s.classify != nil {
		return s.classify(r)
	}
	return r.Outcome
}
