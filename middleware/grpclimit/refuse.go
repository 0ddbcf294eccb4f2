package grpclimit

import (
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

const (
	pushbackKey = "grpc-retry-pushback-ms"
	// minPushback spreads retries over many calls' time, and fits several into a
	// deadline of a second.
	minPushback = 100 * time.Millisecond
)

// A refusal is a gate's error as a gRPC status. It still matches the gate's error.
type refusal struct {
	err      error
	status   *status.Status
	onServer bool
}

func (r *refusal) Error() string              { return r.status.String() }
func (r *refusal) Unwrap() error              { return r.err }
func (r *refusal) GRPCStatus() *status.Status { return r.status }

var refusalStatuses = func() (statuses [weir.NumReasons]*status.Status) {
	for i := range statuses {
		reason, code := weir.Reason(i), codes.Unavailable
		if reason.Exhausted() {
			code = codes.ResourceExhausted
		}
		statuses[i] = status.New(code, weir.Reject(reason, 0).Error())
	}
	return statuses
}()

func newRefusal(err error, onServer bool) error {
	if rejection := admit.RejectionOf(err); rejection != nil {
		return &refusal{err, refusalStatuses[rejection.Reason()], onServer}
	}
	s := status.FromContextError(err)
	if s.Code() == codes.Unknown {
		s = status.New(codes.Internal, "weir: the gate failed")
	}
	return &refusal{err, s, onServer}
}

// Refuse answers a call for which a gate returned err: RESOURCE_EXHAUSTED if the
// caller has used up an allowance and otherwise UNAVAILABLE, with a jittered
// grpc-retry-pushback-ms trailer. Where waiting cannot help, the trailer forbids a
// retry. A context's error keeps its code, and any other error is INTERNAL.
func Refuse(c Call, err error) error {
	if rejection := admit.RejectionOf(err); rejection != nil {
		pushback := "-1"
		if reason := rejection.Reason(); reason != weir.SoldOut && reason != weir.OverBudget {
			pushback = strconv.FormatInt(admit.Jitter(rejection.RetryAfter(), minPushback, time.Millisecond), 10)
		}
		_ = grpc.SetTrailer(c.Context, metadata.MD{pushbackKey: {pushback}}) // fails only if the caller has gone
	}
	return newRefusal(err, true)
}
