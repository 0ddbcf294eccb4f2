package grpclimit

import (
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/rpc"
)

const (
	pushbackKey = "grpc-retry-pushback-ms"
	// minPushback spreads retries over many calls' time, and fits several into a
	// deadline of a second.
	minPushback = 100 * time.Millisecond
)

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
	return rpc.Refusal(err, rpc.Server)
}
