package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/aimd"
	"github.com/weir/weir/cmd/weir/internal/proxy"
	"github.com/weir/weir/gradient"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/guard/cache"
	"github.com/weir/weir/guard/cache/rediscache"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/rpctest"
	"github.com/weir/weir/middleware/grpclimit"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/ratelimit/redisquota"
	"github.com/weir/weir/vegas"
)

const (
	// The service can take 200 calls a second, and spends no CPU on them.
	workers     = 4
	serviceTime = 20 * time.Millisecond
	capacity    = float64(workers * time.Second / serviceTime)
	// streamAfter is short, so that many slow calls cross it.
	streamAfter = 40 * time.Millisecond
	// largeBody is more than the proxy and net/http buffer.
	largeBody = 64 << 10
)

// A system is one service, with a quota and a cache on Redis, that is called
// over gRPC, over HTTP and through a proxy, by clients with gates of their own.
// Some of its routes call a second service, the store.
type system struct {
	*testing.T
	redis   *redistest.Server
	audits  []*audit
	limiter *adaptive.Limiter
	mode    *admin.Gate
	pool    func()
	cache   *cache.Cache[string, string]

	proxy                                    *proxy.Proxy
	serviceURL, storeURL, proxyURL, adminURL string
	web, store                               *http.Client
	rpc                                      rpctest.Client
}

func start(t *testing.T) *system {
	s := &system{T: t, redis: redistest.Start(t), pool: rig.Pool(workers, serviceTime)}
	s.startCache()
	s.startStore()
	gate := s.serviceGate()

	s.serviceURL = s.serve(httplimit.Middleware(gate,
		httplimit.WithTrust(func(*http.Request) bool { return true }),
		httplimit.WithRequest(func(r *http.Request, call weir.Request) weir.Request {
			call.Key = r.URL.Query().Get("user")
			call.Tenant = call.Key
			return call
		}),
		httplimit.WithStreamAfter(streamAfter),
	)(http.HandlerFunc(s.serveHTTP)))
	s.startProxy()

	trust := grpclimit.WithTrust(func(grpclimit.Call) bool { return true })
	streams := grpclimit.WithLiveStreams(s.audited("streams", must(adaptive.New(adaptive.Config{Algorithm: adaptive.Fixed(8)}))))
	address := rpctest.Serve(t, s.serveRPC,
		grpc.ChainUnaryInterceptor(recoverUnary, grpclimit.UnaryServerInterceptor(gate, trust)),
		grpc.ChainStreamInterceptor(recoverStream, grpclimit.StreamServerInterceptor(gate, trust, streams)))

	// Without back-off, the clients pass on more of the overload.
	client := s.clientGate()
	s.rpc = rpctest.Dial(t, address,
		grpc.WithChainUnaryInterceptor(grpclimit.UnaryClientInterceptor(client, trust, grpclimit.WithoutBackoff())),
		grpc.WithChainStreamInterceptor(grpclimit.StreamClientInterceptor(client, trust, streams)))
	s.web = &http.Client{Transport: httplimit.Transport(client, &http.Transport{MaxIdleConnsPerHost: 100}, httplimit.WithStreamAfter(streamAfter))}
	t.Cleanup(s.web.CloseIdleConnections)
	return s
}

func (s *system) serve(handler http.Handler) (url string) {
	server := httptest.NewUnstartedServer(handler)
	// Callers' spare connections, used or not, would look like a leak.
	server.Config.IdleTimeout, server.Config.ReadHeaderTimeout = 250*time.Millisecond, time.Second
	server.Start()
	s.Cleanup(server.Close)
	return server.URL
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *system) audited(name string, gate reportingGate) *audit {
	a := &audit{reportingGate: gate, name: name}
	s.audits = append(s.audits, a)
	return a
}

func (s *system) serviceGate() weir.Gate {
	perUser := must(admin.NewKeyed(ratelimit.NewTokenBucket, ratelimit.TokenBucketConfig{Rate: 300, Burst: 10, MaxWait: serviceTime}, users/2))
	quota := must(redisquota.New(s.redis.Client(), redisquota.Config{Name: "service", Rate: 3 * capacity}))
	s.Cleanup(func() { quota.Close() })
	s.limiter = must(adaptive.New(adaptive.Config{MaxLimit: 4 * workers}))
	s.mode = must(new(admin.Registry).Add("service", s.audited("limiter", s.limiter)))
	return weir.Chain(s.audited("per user", perUser), s.audited("quota", quota), s.mode)
}

func (s *system) clientGate() weir.Gate {
	breakers := must(admin.NewKeyed(breaker.New, breaker.Config{FailureShare: 0.8, Window: time.Second, OpenFor: 100 * time.Millisecond}, 0))
	// The floor is high enough to leave the service overloaded.
	limiters := must(admin.NewKeyed(adaptive.New, adaptive.Config{MinLimit: 6 * workers, Queue: adaptive.Queue{MaxWait: serviceTime}}, 0))
	return weir.Chain(s.audited("breakers", breakers), s.audited("client limiters", limiters))
}

func (s *system) startCache() {
	s.cache = must(cache.New(cache.Config[string, string]{
		TTL: 200 * time.Millisecond, MaxStale: time.Second, MaxEntries: users / 2,
		Gate:   s.audited("cache", must(adaptive.New(adaptive.Config{Queue: adaptive.Queue{Backpressure: true}}))),
		Shared: must(rediscache.New(s.redis.Client(), rediscache.Config[string, string]{Name: "users"})),
		Load: func(_ context.Context, user string) (string, error) {
			if strings.HasSuffix(user, "7") {
				panic("no such luck")
			}
			return user, nil
		},
	}))
}

func (s *system) startProxy() {
	s.proxy = must(proxy.New(must(s.proxyConfig("adaptive: {}")), slog.New(slog.DiscardHandler)))
	public, private, err := s.proxy.Listen()
	require.NoError(s, err)
	s.proxyURL, s.adminURL = "http://"+public.Addr().String(), "http://"+private.Addr().String()
	stopped := make(chan error)
	go func() { stopped <- s.proxy.Serve(s.Context(), public, private) }()
	s.Cleanup(func() { require.NoError(s, <-stopped) })
}

func (s *system) proxyConfig(gate string) (c proxy.Config, err error) {
	err = spelling.Decode(fmt.Appendf(nil, `
version: 1
listen: 127.0.0.1:0
admin: 127.0.0.1:0
upstream: %s
redis: redis://%s
gates: {fleet: {quota: {rate: 200, exact: true, fallback: 100}}, default: {%s}}
routes: [{gates: [fleet, default], tenant: client_ip}]
`, s.serviceURL, s.redis.Addr, gate), &c)
	return c, err
}

// work occupies a worker, however long ago its caller left.
func (s *system) work(ctx context.Context, act act) error {
	if act == looksUp {
		return nil
	}
	switch s.pool(); act {
	case panics:
		panic(http.ErrAbortHandler) // the one panic that net/http does not log
	case fails:
		return errors.New("failed")
	case reports:
		s.pool()
		s.pool()
	}
	return s.callStore(ctx, act)
}

func (s *system) serveHTTP(w http.ResponseWriter, r *http.Request) {
	name, user, found := strings.Cut(r.URL.Path[1:], "/")
	if !found {
		http.NotFound(w, r)
		return
	}
	act := act(name)
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = s.cache.Get(r.Context(), user)
	if s.work(r.Context(), act) != nil {
		_ = s.cache.Invalidate(user)
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	switch act {
	case sendsEvents, leavesStream:
		sendEvents(r.Context(), w)
	case streams:
		for range 4 {
			fmt.Fprintln(w, "more")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(streamAfter / 2)
		}
	case readsSlowly, leavesUnread:
		_, _ = w.Write(make([]byte, largeBody))
	default:
		fmt.Fprintln(w, "done")
	}
}

func (s *system) serveRPC(ctx context.Context) error {
	act := act(metadata.ValueFromIncomingContext(ctx, "act")[0])
	if s.work(ctx, act) != nil {
		return status.Error(codes.Internal, "failed")
	}
	return nil
}

func recovered(err *error) {
	if recover() != nil {
		*err = status.Error(codes.Internal, "panicked")
	}
}

func recoverUnary(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (_ any, err error) {
	defer recovered(&err)
	return handle(ctx, req)
}

func recoverStream(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	defer recovered(&err)
	return handle(srv, stream)
}

// reconfigure does what operators do to a running system.
func (s *system) reconfigure(random *rand.Rand) {
	require.NoError(s, s.limiter.Update(adaptive.Config{
		Algorithm: pick[adaptive.Algorithm](random, nil, nil, nil, aimd.Algorithm{}, gradient.Algorithm{}, vegas.Algorithm{}, adaptive.Fixed(workers)),
		MaxLimit:  pick(random, 2*workers, 8*workers),
		Target:    pick(random, adaptive.Target{}, adaptive.Target{P99: 4 * serviceTime}),
		Queue:     pick(random, adaptive.Queue{}, adaptive.Queue{MaxWait: 3 * serviceTime, Size: 10}, adaptive.Queue{Backpressure: true, Size: 20}),
	}))
	s.mode.SetMode(pick(random, admin.Enforce, admin.Enforce, admin.Enforce, admin.Enforce, admin.DryRun, admin.Off))

	const invalid = "adaptive: {max_limit: -1}"
	gate := pick(random, "adaptive: {}", "adaptive: {queue: {max_wait: 50ms}}", "adaptive: {algorithm: {fixed: 2}}", "adaptive: {}, mode: dry_run",
		"adaptive: {}, key: client_ip", "leaky_bucket: {rate: 100, max_wait: 50ms}", "quota: {rate: 100}", invalid)
	err := s.proxy.Reload(func() (proxy.Config, error) { return s.proxyConfig(gate) })
	require.Equal(s, gate == invalid, err != nil, "reloading %q: %v", gate, err)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
