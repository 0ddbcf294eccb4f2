package grpcbudget_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/guard/budget"
	"github.com/weir/weir/guard/budget/grpcbudget"
	"github.com/weir/weir/internal/testkit/rpctest"
)

var errDown = status.Error(codes.Unavailable, "down")

func newBudget(t *testing.T, allowance int) *budget.Budget {
	b, err := budget.New(budget.Config{Allowance: allowance})
	require.NoError(t, err)
	return b
}

func left(ctx context.Context) int {
	n, _ := budget.Left(ctx)
	return n
}

func serve(t *testing.T, b *budget.Budget, trusted bool, handle rpctest.Handler) string {
	trust := func(context.Context) bool { return trusted }
	return rpctest.Serve(t, handle,
		grpc.UnaryInterceptor(grpcbudget.UnaryServerInterceptor(b, trust)),
		grpc.StreamInterceptor(grpcbudget.StreamServerInterceptor(b, trust)))
}

func dial(t *testing.T, b *budget.Budget, addr string, opts ...grpc.DialOption) rpctest.Client {
	return rpctest.Dial(t, addr, append(opts,
		grpc.WithUnaryInterceptor(grpcbudget.UnaryClientInterceptor(b)),
		grpc.WithStreamInterceptor(grpcbudget.StreamClientInterceptor(b)))...)
}

func TestRetriesAddUpAcrossBothProtocols(t *testing.T) {
	const tries, allowance = 10, 25
	b := newBudget(t, allowance)
	for kind, call := range rpctest.Kinds {
		var calls atomic.Int32
		retrying := func(next rpctest.Client) rpctest.Handler {
			return func(ctx context.Context) error {
				calls.Add(1)
				for range tries {
					assert.Error(t, call(next, ctx))
				}
				return errDown
			}
		}
		last := dial(t, b, serve(t, b, false, func(context.Context) error {
			calls.Add(1)
			return errDown
		}))
		front := retrying(dial(t, b, serve(t, b, false, retrying(last))))
		b.Middleware(nil)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _ = front(r.Context()) })).
			ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(t, int32(1+allowance), calls.Load(), kind)
	}
}

func TestUntrustedAllowanceIsCapped(t *testing.T) {
	b := newBudget(t, 20)
	for trusted, want := range map[bool]int{false: 20, true: 500} {
		client := dial(t, b, serve(t, b, trusted, func(ctx context.Context) error {
			assert.Equal(t, want, left(ctx))
			return nil
		}))
		for kind, call := range rpctest.Kinds {
			require.NoError(t, call(client, budget.With(t.Context(), 1001)), kind)
		}
	}
}

func TestLoanToAServerThatKeepsNoAccounts(t *testing.T) {
	b := newBudget(t, 0)
	for answer, want := range map[error]int{nil: 20, status.Error(codes.NotFound, ""): 20, errDown: 10} {
		client := dial(t, b, rpctest.Serve(t, func(context.Context) error { return answer }))
		for kind, call := range rpctest.Kinds {
			ctx := budget.With(t.Context(), 21)
			assert.Equal(t, status.Code(answer), status.Code(call(client, ctx)))
			assert.Equal(t, want, left(ctx), "%s: %v", kind, answer)
		}
	}
}

func TestRetryPolicyCannotReuseAWholeLoan(t *testing.T) {
	b := newBudget(t, 0)
	lent := make(chan int, 5)
	client := dial(t, b, serve(t, b, false, func(ctx context.Context) error {
		lent <- left(ctx)
		return errDown
	}), rpctest.Retrying("0.001s"))
	require.Error(t, client.Unary(budget.With(t.Context(), 33)))
	for _, want := range []int{16, 8, 4, 2, 1} {
		assert.Equal(t, want, <-lent)
	}
}
