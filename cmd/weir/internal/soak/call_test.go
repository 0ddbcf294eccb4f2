package soak

import (
	"context"
	crand "crypto/rand"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/weir/weir"
)

// users is twice what the keyed gate and the cache hold, so that both evict.
const users = 100

// An act is what a call's handler or its caller does.
type act string

const (
	succeeds     act = "succeeds"
	fails        act = "fails"
	panics       act = "panics"
	streams      act = "streams"
	cancels      act = "cancels"
	timesOut     act = "times-out"
	sendsSlowly  act = "sends-slowly"
	readsSlowly  act = "reads-slowly"
	leavesUnread act = "leaves-unread"
	looksUp      act = "looks-up" // needs no worker
	reports      act = "reports"  // needs one several times
	scans        act = "scans"    // asks for a path that nobody has before
	sendsEvents  act = "sends-events"
	leavesStream act = "leaves-stream" // after its first bytes
	relays       act = "relays"        // reads a stream from the store
	callsInTurn  act = "calls-in-turn"
	callsAtOnce  act = "calls-at-once"
)

// A way leads to the service.
type way int

const (
	overHTTP way = iota
	throughProxy
	overUnaryRPC
	overStreamRPC
	ways
)

type call struct {
	way      way
	act      act
	user     string
	priority weir.Priority
	pause    time.Duration // before a cancel or a timeout, or between the parts of a slow body
}

func randomCall(random *rand.Rand) call {
	return call{
		way: pick(random, overHTTP, overHTTP, throughProxy, throughProxy, overUnaryRPC, overUnaryRPC, overStreamRPC),
		act: pick(random, succeeds,
			pick(random, fails, panics, streams, cancels, timesOut, sendsSlowly, readsSlowly, leavesUnread),
			pick(random, looksUp, reports, scans, sendsEvents, leavesStream, relays, callsInTurn, callsAtOnce)),
		user:     strconv.Itoa(random.IntN(users)),
		priority: pick(random, weir.Sheddable, weir.Normal, weir.Normal, weir.High, weir.Critical),
		pause:    time.Duration(random.Int64N(int64(2 * streamAfter))),
	}
}

// make reports whether the call succeeded.
func (s *system) make(c call) bool {
	patience := 5 * time.Second
	if c.act == timesOut {
		patience = c.pause
	}
	ctx, cancel := context.WithTimeout(weir.WithPriority(s.Context(), c.priority), patience)
	defer cancel()
	if c.act == cancels {
		defer time.AfterFunc(c.pause, cancel).Stop()
	}
	switch rpcCtx := metadata.AppendToOutgoingContext(ctx, "act", string(c.act)); c.way {
	case overUnaryRPC:
		return s.rpc.Unary(rpcCtx) == nil
	case overStreamRPC:
		return s.rpc.Stream(rpcCtx) == nil
	case throughProxy:
		return s.post(ctx, s.proxyURL, c)
	default:
		return s.post(ctx, s.serviceURL, c)
	}
}

func (s *system) post(ctx context.Context, base string, c call) bool {
	var body io.Reader
	if c.act == sendsSlowly {
		body = &trickle{parts: 2, pause: c.pause}
	}
	path := fmt.Sprintf("%s/%s", c.act, c.user)
	if c.act == scans {
		path = strings.ToLower(crand.Text())
	}
	resp, err := s.web.Do(must(http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("%s/%s?user=%s", base, path, c.user), body)))
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	if c.act == readsSlowly {
		time.Sleep(c.pause)
	}
	if c.act == leavesStream {
		_, err = resp.Body.Read(make([]byte, 1))
	} else if c.act != leavesUnread {
		_, err = io.Copy(io.Discard, resp.Body)
	}
	return err == nil && resp.StatusCode == http.StatusOK
}

// A trickle is a body that pauses before each part.
type trickle struct {
	parts int
	pause time.Duration
}

func (t *trickle) Read(p []byte) (int, error) {
	if t.parts == 0 {
		return 0, io.EOF
	}
	t.parts--
	time.Sleep(t.pause)
	return copy(p, "part"), nil
}
