package grpclimit

import (
	"strconv"
	"sync"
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
		_ = grpc.SetTrailer(c.Context, trailerFor(rejection)) // fails only if the caller has gone
	}
	return rpc.Refusal(err, rpc.Server)
}

// Refusal is the hot path under overload, so calls share the usual trailers.
// grpc-go copies what SetTrailer is given.
var (
	noRetry = pushback(-1)
	// shortPushbacks covers every gate's delay of up to minPushback, with its jitter.
	shortPushbacks = sync.OnceValue(func() map[int64]metadata.MD {
		trailers, least := map[int64]metadata.MD{}, minPushback.Milliseconds()
		for millis := least; millis <= 2*least; millis++ {
			trailers[millis] = pushback(millis)
		}
		return trailers
	})
)

func trailerFor(r *weir.Rejection) metadata.MD {
	if !admit.WorthRetrying(r.Reason()) {
		return noRetry
	}
	millis := admit.Jitter(r.RetryAfter(), minPushback, time.Millisecond)
	if trailer, ok := shortPushbacks()[millis]; ok {
		return trailer
	}
	return pushback(millis)
}

func pushback(millis int64) metadata.MD {
	return metadata.MD{pushbackKey: {strconv.FormatInt(millis, 10)}}
}
