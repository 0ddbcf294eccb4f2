package admin_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/promlimit"
	"github.com/weir/weir/ratelimit"
)

// own is a user's wrapper with no Stats of its own.
type own struct{ weir.Gate }

func (o own) Unwrap() weir.Gate { return o.Gate }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bucket(burst int) *ratelimit.TokenBucket {
	return must(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 0.001, Burst: burst}))
}

func inKeyed(g weir.Gate) weir.Gate {
	return must(weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) { return g, nil }}))
}

func inRegistry(g weir.Gate) weir.Gate { return must(new(admin.Registry).Add("inner", g)) }

var wrappers = map[string]func(weir.Gate) weir.Gate{
	"bare":             func(g weir.Gate) weir.Gate { return g },
	"own":              func(g weir.Gate) weir.Gate { return own{g} },
	"after a rate":     func(g weir.Gate) weir.Gate { return weir.Chain(bucket(1e6), g) },
	"before own gates": func(g weir.Gate) weir.Gate { return weir.Chain(g, new(gatetest.Recorder), new(gatetest.Recorder)) },
	"registry":         inRegistry,
	"keyed":            inKeyed,
	"keyed own":        func(g weir.Gate) weir.Gate { return inKeyed(own{g}) },
	"keyed in layers": func(g weir.Gate) weir.Gate {
		return own{weir.Chain(inKeyed(bucket(1e6)), inRegistry(inKeyed(weir.Chain(bucket(1e6), g))))}
	},
}

// A wrapped fixture lists a gate under one of the wrappers.
type wrapped struct {
	*fixture
	wrapper string
}

func (w wrapped) add(g weir.Gate) { w.gate = must(w.registry.Add("api", wrappers[w.wrapper](g))) }

func (w wrapped) requireMetric(name, series string) {
	collector := must(promlimit.New(promlimit.Config{Registry: &w.registry, ByKey: []string{"api"}}))
	require.Contains(w, string(must(testutil.CollectAndFormat(collector, expfmt.TypeTextPlain, name))), name+series)
}

// A narrator is a gate that holds one route back, says why, and counts what its streams report.
type narrator struct {
	events, resumes int
	decisions       atomic.Pointer[[]weir.Decision]
}

const reason = "GET /reports is held to 5 calls at once."

func (n *narrator) Acquire(context.Context, weir.Request) (weir.Permit, error) {
	return weir.NewPermit(n, 0), nil
}
func (n *narrator) Event(uint64)                 { n.events++ }
func (n *narrator) Resume(uint64)                { n.resumes++ }
func (n *narrator) Release(uint64, weir.Outcome) {}

func (n *narrator) Stats() weir.Stats {
	s := weir.Stats{Limit: 9, Explanation: reason, Routes: []weir.RouteStats{{Route: "GET /reports", State: weir.Held, Limit: 5, Rejected: 2}}}
	if decisions := n.decisions.Load(); decisions != nil {
		s.Decisions, s.Level = *decisions, weir.Shedding
	}
	return s
}

var features = map[string]func(w wrapped){
	"calls are counted once": func(w wrapped) {
		w.add(must(adaptive.New(oneSlot)))
		w.admit().Done(weir.Failure)
		w.admit()
		w.refuse()
		s := w.gate.Stats()
		assert.Equal(w, []uint64{2, 1, 1}, []uint64{s.Admitted, s.Rejected, s.Completed[weir.Failure]})
		assert.Equal(w, []int{1, 1}, []int{s.InFlight, s.Limit})
	},
	"a full limiter marks the node": func(w wrapped) {
		w.add(must(adaptive.New(oneSlot)))
		w.overload()
		assert.Equal(w, "200 shedding", w.level(""))
		w.requireMetric("weir_level", `{gate="api"} 2`)
		for g := range weir.Find[*admin.Gate](w.gate.Unwrap()) {
			g.SetMode(admin.DryRun)
			assert.Equal(w, "200 safe", w.level(""))
		}
	},
	"a spent rate does not": func(w wrapped) {
		w.add(weir.Chain(bucket(1), must(adaptive.New(adaptive.Config{}))))
		w.overload()
		assert.Equal(w, "200 safe", w.level(""))
		w.requireMetric("weir_level", `{gate="api"} 0`)
	},
	"a spent rate is not forgotten": func(w wrapped) {
		w.add(bucket(1))
		w.admit().Done(weir.Success)
		assert.False(w, w.gate.Idle())
	},
	"the tighter bucket says what is available": func(w wrapped) {
		w.add(weir.Chain(bucket(10), bucket(1000)))
		w.admit()
		assert.Contains(w, w.field("/gates/api", "readings"), `"available": 9`)
	},
	"calls that wait pass when the mode changes": func(w wrapped) {
		slow := must(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 0.001, Burst: 1, MaxWait: 24 * time.Hour}))
		for _, g := range []weir.Gate{slow, must(adaptive.New(adaptive.Config{MaxLimit: 1, Queue: adaptive.Queue{Backpressure: true}}))} {
			w.registry.Remove("api")
			w.add(g)
			w.admit()
			for _, mode := range []admin.Mode{admin.DryRun, admin.Off} {
				w.gate.SetMode(admin.Enforce)
				var waiting sync.WaitGroup
				for range 10 {
					waiting.Go(func() { w.admit() })
				}
				synctest.Wait()
				require.Equal(w, 10, w.gate.Stats().Queued)
				start := time.Now()
				w.gate.SetMode(mode)
				waiting.Wait()
				assert.Zero(w, time.Since(start))
				assert.Zero(w, w.gate.Stats().Rejected)
			}
		}
	},
	"settings are shown and changed": func(w wrapped) {
		w.add(must(adaptive.New(adaptive.Config{MaxLimit: 1})))
		if strings.HasPrefix(w.wrapper, "keyed") { // whose later keys would not get the change
			assert.Contains(w, w.patch("api", "config: {max_limit: 2}").Body.String(), "admin.NewKeyed")
			w.registry.Remove("api")
			w.gate = must(w.registry.Add("api", own{weir.Chain(bucket(9), must(admin.NewKeyed(adaptive.New, adaptive.Config{MaxLimit: 1}, 0)))}))
		}
		w.admit()
		assert.Contains(w, w.patch("api", "config: {max_limit: 2}").Body.String(), `"max_limit": 2`)
		w.admit()
		w.refuse()
	},
	"streams are heard": func(w wrapped) {
		var n narrator
		w.add(&n)
		permit := w.admit()
		permit.Event()
		permit.Resume()
		assert.Equal(w, []int{1, 1}, []int{n.events, n.resumes})
	},
	"a held route is explained": func(w wrapped) {
		var n narrator
		w.add(&n)
		w.admit()
		var log bytes.Buffer
		ctx, stop := context.WithCancel(w.Context())
		go w.registry.Log(ctx, slog.New(slog.NewTextHandler(&log, nil)))
		synctest.Wait()
		n.decisions.Store(&[]weir.Decision{{At: time.Now(), Route: "GET /reports", State: weir.Held, Explanation: reason}})
		time.Sleep(5 * time.Second)
		stop()
		synctest.Wait()

		assert.Equal(w, 1, strings.Count(log.String(), `WARN msg="route held" gate=api route="GET /reports" mode=enforce explanation="`+reason), &log)
		assert.Regexp(w, `to=shedding .* explanation="`+reason, log.String())
		assert.Contains(w, w.field("/gates", "gates"), reason)
		assert.Contains(w, w.field("/gates/api", "decisions"), reason)
		assert.JSONEq(w, `[{"route": "GET /reports", "state": "held", "limit": 5, "in_flight": 0, "streams": 0, "admitted": 0, "rejected": 2}]`, w.field("/gates/api", "routes"))
		w.requireMetric("weir_route_limit", `{gate="api",route="GET /reports"} 5`)
	},
}

func TestEachFeatureBehavesAlikeUnderEveryWrapper(t *testing.T) {
	for feature, check := range features {
		for wrapper := range wrappers {
			t.Run(feature+"/"+wrapper, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { check(wrapped{&fixture{T: t}, wrapper}) })
			})
		}
	}
}

// fussy has settings that never equal themselves, as those with a func do not.
type fussy struct {
	gatetest.Recorder
	updates int
}

type fussyConfig struct{ Rule func() }

func (*fussy) Config() fussyConfig        { return fussyConfig{func() {}} }
func (f *fussy) Update(fussyConfig) error { f.updates++; return nil }

func TestAChangeOfModeAloneLeavesTheSettingsBe(t *testing.T) {
	f, gate := &fixture{T: t}, new(fussy)
	f.gate = must(f.registry.Add("api", gate))
	require.Equal(t, http.StatusOK, f.patch("api", "mode: dry_run").Code)
	assert.Zero(t, gate.updates)
	require.Equal(t, http.StatusOK, f.patch("api", "config: {}").Code)
	assert.Equal(t, 1, gate.updates)
}
