package redisquota

import (
	"context"
	_ "embed"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisroute"
)

const (
	// inquiryTimeout is how long another server has to vouch for a count.
	inquiryTimeout = time.Second
	// inquiryPause keeps the callers of a stopped stock from each causing an inquiry.
	inquiryPause = 250 * time.Millisecond
)

var (
	//go:embed history.lua
	historySource string
	//go:embed vouch.lua
	vouchSource string

	vouchScript = redis.NewScript(historySource + vouchSource)
)

// A doubt is Redis's answer when it holds a count, and cannot tell by itself that
// no sale is missing from it.
type doubt struct {
	kind            string
	sale            string
	server, history string // of the server that last vouched for the count
	holder          string // the replication id of the one that has it now
}

// The kinds of doubt. A count that an earlier weir opened has no history.
const (
	elsewhere    = "elsewhere"
	neverReplica = "unstamped, never a replica"
)

// String is what stock.lua takes as proof that this very doubt was settled.
func (d doubt) String() string {
	return strings.Join([]string{d.kind, d.sale, d.server, d.history, d.holder}, " ")
}

// A trust settles doubts about one stock.
type trust struct {
	client redis.UniversalClient
	router *redisroute.Router
	key    string

	settled atomic.Pointer[doubt] // until Redis has been told

	mu       sync.Mutex // held for an inquiry
	failed   doubt
	failedAt time.Time
}

// proof is what to send with a request.
func (t *trust) proof() string {
	if d := t.settled.Load(); d != nil {
		return d.String()
	}
	return ""
}

// settle looks for proof that the count is whole.
func (t *trust) settle(ctx context.Context, d doubt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.proof() == d.String() || t.failed == d && time.Since(t.failedAt) < inquiryPause {
		return
	}
	if t.inquire(ctx, d) {
		t.settled.Store(&d)
	} else {
		t.failed, t.failedAt = d, time.Now()
	}
}

func (t *trust) inquire(ctx context.Context, d doubt) bool {
	if d.kind != elsewhere {
		holder := t.client
		if master := t.router.Master(t.key); master != nil {
			holder = master
		}
		return first(ctx, holder, d) || d.kind == neverReplica
	}
	ctx, cancel := context.WithTimeout(ctx, inquiryTimeout)
	defer cancel()
	var vouched atomic.Bool
	go func() { // go-redis may ignore ctx
		defer cancel()
		t.router.Each(ctx, func(server *redis.Client) {
			if t.vouches(ctx, server, d) {
				vouched.Store(true)
				cancel()
			}
		})
	}()
	<-ctx.Done()
	return vouched.Load()
}

// vouches reports whether server last held the count and gave it up whole: in a
// failover that lost no write, or with its Cluster slot.
func (t *trust) vouches(ctx context.Context, server *redis.Client, d doubt) bool {
	moved := redisroute.Redirected(server.Exists(ctx, t.key).Err())
	state, _ := vouchScript.Run(ctx, server, nil, d.server, d.history, d.holder).Text()
	return state == "follows" || state == "unbroken" && moved && first(ctx, server, d)
}

// first reports whether server has not yet been asked about this copy of the count.
// If it has, the copy has been sold from since, and has come back from a replica.
// The mark is an empty script, because no resync takes those from a server.
func first(ctx context.Context, server redis.UniversalClient, d doubt) bool {
	mark := redis.NewScript("-- weir vouched for " + d.sale + " " + d.history)
	tx := server.TxPipeline()
	asked := tx.ScriptExists(ctx, mark.Hash())
	mark.Load(ctx, tx)
	_, err := tx.Exec(ctx)
	return err == nil && !asked.Val()[0]
}
