package budget

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/allowance"
	"github.com/weir/weir/internal/web"
)

// Header carries an allowance in a request, and what is left of it in the response.
const Header = "Weir-Budget"

// Middleware returns a wrapper that gives each request an allowance: the one that
// it brings, or [Config].Allowance. Only requests that trusted picks may bring more
// than that, and a nil trusted picks none.
//
// What is left of an allowance that was brought goes back to the caller with the
// response's headers; see [Reserve]. An event stream, an upgrade and a response
// that begins with a flush keep theirs.
func (b *Budget) Middleware(trusted func(*http.Request) bool) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n, lent := allowance.Accept(r.Header[Header], b.Config().Allowance, trusted != nil && trusted(r))
			ctx, account := allowance.Open(r.Context(), n)
			copied := r.WithContext(ctx)
			defer web.CopyBack(r, copied)
			if !lent {
				next.ServeHTTP(w, copied)
				return
			}
			repaying := &repayer{ResponseWriter: w, account: account}
			next.ServeHTTP(repaying.face.Show(repaying, w), copied)
			repaying.repay(true)
		})
	}
}

// A repayer adds Header to a response just before its headers are fixed.
type repayer struct {
	http.ResponseWriter
	face    web.Face
	account *allowance.Account // nil once that is done
}

func (w *repayer) repay(finishing bool) {
	if w.account == nil {
		return
	}
	left := "0"
	if finishing && !web.IsStream(w.Header()) {
		left = w.account.Close()
	}
	w.Header().Set(Header, left)
	w.account = nil
}

func (w *repayer) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.repay(status >= http.StatusOK)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *repayer) Write(p []byte) (int, error) {
	w.repay(true)
	return w.ResponseWriter.Write(p)
}

func (w *repayer) WriteString(s string) (int, error) {
	w.repay(true)
	return io.WriteString(w.ResponseWriter, s)
}

func (w *repayer) ReadFrom(src io.Reader) (int64, error) {
	w.repay(true)
	return io.Copy(w.ResponseWriter, src)
}

func (w *repayer) FlushError() error {
	w.repay(false)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *repayer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.repay(false)
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *repayer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Transport returns a RoundTripper that charges each request one unit and lends a
// part of the rest to its server. It sends through base, or
// [http.DefaultTransport] if that is nil. A request that cannot be paid for fails
// with an error that matches [weir.ErrRejected].
//
// Put it beneath any layer that retries, so that every attempt is charged. A loan
// is lost if there is no answer, or a 5xx that does not account for it.
func (b *Budget) Transport(base http.RoundTripper) http.RoundTripper {
	return &transport{web.BaseOr(base), b}
}

type transport struct {
	web.Base
	budget *Budget
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	if allowance.From(ctx) == nil {
		return t.Base.RoundTrip(r)
	}
	permit, err := t.budget.Acquire(ctx, weir.Request{Priority: weir.PriorityFrom(ctx)})
	if err != nil {
		return web.Unsent(r, err)
	}
	defer permit.Done(weir.Ignore)

	loan := allowance.Lend(ctx)
	resp, err := t.Base.RoundTrip(web.WithHeader(r, Header, loan.String()))
	if err != nil {
		unsent := weir.OutcomeOf(err) == weir.Unused
		if loan.Settle(nil, unsent); unsent {
			permit.Done(weir.Unused)
		}
		return resp, err
	}
	loan.Settle(resp.Header[Header], resp.StatusCode < http.StatusInternalServerError)
	delete(resp.Header, Header) // so that a proxy does not pass it on as its own
	return resp, nil
}
