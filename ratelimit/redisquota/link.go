package redisquota

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/redisroute"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/internal/water"
)

const (
	// keyPrefix holds the version of the stored format.
	keyPrefix = "weir:1:"
	// retryPause is the time between attempts on a Redis that has failed.
	retryPause = 100 * time.Millisecond
	// maxBatch keeps one script from holding Redis for over a millisecond or so.
	maxBatch = 1024
)

var (
	errNoClient = errors.New("redisquota: the Redis client is nil")
	errSlow     = errors.New("redisquota: Redis did not answer within Timeout")
)

// A link is one node's tie to Redis, and its gate's totals.
//
// go-redis may ignore a deadline and may send a request several times. So callers
// never talk to Redis: a courier goroutine does, one numbered request at a time
// for each key, and Redis answers a number that it has seen with the same reply.
type link struct {
	router *redisroute.Router
	node   string
	seq    atomic.Uint64
	ctx    context.Context // done once closed
	cancel context.CancelFunc
	start  time.Time

	requests, failures atomic.Uint64
	err                atomic.Pointer[error]

	calls  tally.Calls
	markMu sync.Mutex
	mark   water.Mark
}

func (l *link) open(client redis.UniversalClient) {
	l.router, l.node, l.start = redisroute.New(client), newID(), time.Now()
	l.ctx, l.cancel = context.WithCancel(context.Background())
}

// newID returns 80 random bits.
func newID() string { return rand.Text()[:16] }

func (l *link) now() time.Duration { return time.Since(l.start) }

// eval sends one request.
func (l *link) eval(ctx context.Context, script *redis.Script, key string, args ...any) *redis.Cmd {
	l.requests.Add(1)
	return l.router.Do(ctx, key, func(client redis.UniversalClient) *redis.Cmd {
		return script.Run(ctx, client, []string{key}, args...)
	})
}

// note records how a request to Redis went.
func (l *link) note(err error) {
	if err == nil {
		l.err.Store(nil)
		return
	}
	l.failures.Add(1)
	l.err.Store(new(err))
}

func failed(err error) error { return fmt.Errorf("redisquota: %w", err) }

// Err is why the latest request to Redis failed, or nil if it did not.
func (l *link) Err() error {
	if err := l.err.Load(); err != nil {
		return *err
	}
	return nil
}

// count adds a gate's answer to the totals.
func (l *link) count(r weir.Request, err error) {
	if err == nil {
		l.calls.Admitted.Add(1)
	} else if rejection, ok := errors.AsType[*weir.Rejection](err); ok {
		l.calls.Rejected.Add(rejection.Reason(), r.Priority)
		if l.markMu.TryLock() { // whoever holds it is noting the same
			l.mark.Observe(l.now(), 0, 1)
			l.markMu.Unlock()
		}
	} else { // the caller gave up
		l.calls.Rejected.Add(weir.Deadline, r.Priority)
	}
}

func (l *link) stats(utilisation float64) weir.Stats {
	s := l.calls.Stats()
	s.Utilisation = utilisation

	l.markMu.Lock()
	l.mark.Observe(l.now(), utilisation, 0)
	s.Level = l.mark.Level(l.now())
	l.markMu.Unlock()

	s.Readings = []weir.Reading{
		{Name: "redis_requests", Help: "Requests sent to Redis.", Value: float64(l.requests.Load()), Counter: true},
		{Name: "redis_failures", Help: "Times that Redis failed or was late.", Value: float64(l.failures.Load()), Counter: true},
		{Name: "redis_failing", Help: "1 if the latest request to Redis failed or was late.", Value: tally.OneIf(l.Err() != nil)},
	}
	return s
}
