package grpclimit

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ticket"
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
		return weir.OutcomeOf(ticket.Cause(ctx, err))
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
