package grpclimit

import (
	"context"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

// A Result is how a call ended, for [WithClassifier] to judge.
type Result struct {
	Call
	// Err is the call's error, or nil.
	Err error
	// Outcome is the default judgement.
	Outcome weir.Outcome
}

func (s *settings) judge(c Call, err error, o weir.Outcome) weir.Outcome {
	if s.classify != nil {
		return s.classify(Result{c, err, o})
	}
	return o
}

// outcomeOf is the default judgement of a call that met no pushback.
func outcomeOf(ctx context.Context, err error) weir.Outcome {
	if ctx.Err() != nil {
		return admit.Interrupted(admit.Cause(ctx, err))
	}
	if err == nil {
		return weir.Success
	}
	s, ok := status.FromError(err)
	if !ok {
		s = status.FromContextError(err) // as the server will
	}
	switch s.Code() {
	case codes.DeadlineExceeded, codes.Unavailable:
		return weir.Overload
	case codes.Unknown, codes.Internal, codes.DataLoss:
		return weir.Failure
	default:
		return weir.Ignore
	}
}

// pushbackOf reports whether a client's call was refused by its server, and the
// wait that the server asked for.
func pushbackOf(err error, trailer metadata.MD) (wait time.Duration, refused bool) {
	if values := trailer[pushbackKey]; len(values) > 0 {
		millis, _ := strconv.ParseInt(values[0], 10, 32) // the nearest value if out of range
		return time.Duration(millis) * time.Millisecond, true
	}
	s := status.Convert(err)
	if s.Code() == codes.ResourceExhausted {
		// grpc-go gives this code, with one of these phrases, for an oversized message.
		return 0, !strings.Contains(s.Message(), "larger than max") && !strings.Contains(s.Message(), "message too large")
	}
	return 0, s.Code() == codes.Unavailable
}
