package admin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
)

// A fixture is a registry with one limiter, named "api".
type fixture struct {
	*testing.T
	registry admin.Registry
	limiter  *adaptive.Limiter
	gate     *admin.Gate
}

func newFixture(t *testing.T, c adaptive.Config) *fixture {
	f := &fixture{T: t}
	var err error
	f.limiter, err = adaptive.New(c)
	require.NoError(t, err)
	f.gate, err = f.registry.Add("api", f.limiter)
	require.NoError(t, err)
	return f
}

func (f *fixture) admit() weir.Permit {
	f.Helper()
	permit, err := f.gate.Acquire(f.Context(), weir.Request{})
	require.NoError(f, err)
	return permit
}

func (f *fixture) refuse() {
	f.Helper()
	_, err := f.gate.Acquire(f.Context(), weir.Request{})
	require.ErrorIs(f, err, weir.ErrRejected)
}

func serve(h http.Handler, method, target, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, strings.NewReader(body)))
	return w
}

func (f *fixture) patch(name, body string) *httptest.ResponseRecorder {
	return serve(f.registry.Handler(admin.HandlerConfig{Writable: true}), http.MethodPatch, "/gates/"+name, body)
}

// field returns one member of the JSON at target.
func (f *fixture) field(target, name string) string {
	var members map[string]json.RawMessage
	require.NoError(f, json.Unmarshal(serve(f.registry.Handler(admin.HandlerConfig{}), http.MethodGet, target, "").Body.Bytes(), &members))
	return string(members[name])
}

var oneSlot = adaptive.Config{Algorithm: adaptive.Fixed(1)}

func TestADryRunAdmitsAndCountsApart(t *testing.T) {
	f := newFixture(t, oneSlot)
	held := f.admit()
	f.refuse()

	f.gate.SetMode(admin.DryRun)
	f.admit().Done(weir.Success)
	f.admit().Done(weir.Success)
	f.gate.SetMode(admin.Off)
	f.admit().Done(weir.Success)
	f.gate.SetMode(admin.Enforce)
	f.refuse()

	s := f.gate.Stats()
	assert.Equal(t, []uint64{4, 2, 2}, []uint64{s.Admitted, s.Rejected, s.RejectedBy[weir.AtLimit][weir.Normal.Rank()]})
	assert.JSONEq(t, `{"at_limit": {"normal": 2}}`, f.field("/gates/api", "dry_run_rejected"))
	assert.Equal(t, 1, s.InFlight, "a permit outlives changes of mode")
	held.Done(weir.Success)
	f.admit()
}

func TestADryRunNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, adaptive.Config{Algorithm: adaptive.Fixed(1), Queue: adaptive.Queue{MaxWait: time.Second}})
		f.admit()
		var waiter error
		go func() { _, waiter = f.gate.Acquire(t.Context(), weir.Request{}) }()
		synctest.Wait()

		f.gate.SetMode(admin.DryRun)
		start := time.Now()
		f.admit()
		assert.Zero(t, time.Since(start))

		time.Sleep(2 * time.Second)
		synctest.Wait()
		require.NoError(t, waiter, "a call that was already waiting is not refused either")
		assert.Zero(t, f.gate.Stats().Rejected)
	})
}

func TestCountsNeverFallWhileModesChange(t *testing.T) {
	f := newFixture(t, oneSlot)
	const callers, calls = 4, 5000
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for range calls {
				permit, _ := f.gate.Acquire(t.Context(), weir.Request{})
				permit.Done(weir.Success)
			}
		})
	}
	var last weir.Stats
	for i := range 300 {
		f.gate.SetMode(admin.Mode(i % 3))
		s := f.gate.Stats()
		assert.GreaterOrEqual(t, s.Rejected, last.Rejected)
		assert.GreaterOrEqual(t, s.Admitted, last.Admitted)
		last = s
	}
	running.Wait()
	s := f.gate.Stats()
	assert.EqualValues(t, callers*calls, s.Admitted+s.Rejected)
	assert.Zero(t, s.InFlight)
}

type gateFunc func() (weir.Permit, error)

func (g gateFunc) Acquire(context.Context, weir.Request) (weir.Permit, error) { return g() }

func TestAGateWithNoStatsIsCounted(t *testing.T) {
	f := &fixture{T: t}
	var refusal error
	var ended weir.Outcome
	var err error
	f.gate, err = f.registry.Add("mine", gateFunc(func() (weir.Permit, error) {
		if refusal != nil {
			return weir.Permit{}, refusal
		}
		return weir.PermitFunc(func(o weir.Outcome) { ended = o }), nil
	}))
	require.NoError(t, err)
	f.admit().Done(weir.Failure)
	f.admit()
	refusal = weir.Reject(weir.SoldOut, 0)
	f.refuse()
	f.gate.SetMode(admin.DryRun)
	f.admit()

	assert.Equal(t, weir.Failure, ended)
	assert.Equal(t, "1", f.field("/gates/mine", "in_flight"))
	assert.JSONEq(t, `{"sold_out": {"normal": 1}}`, f.field("/gates/mine", "rejected_by"))
	assert.JSONEq(t, `{"sold_out": {"normal": 1}}`, f.field("/gates/mine", "dry_run_rejected"))
}

func TestModesDoNotAllocate(t *testing.T) {
	f := newFixture(t, oneSlot)
	ctx := t.Context()
	for mode := range admin.Off + 1 {
		f.gate.SetMode(mode)
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			first, _ := f.gate.Acquire(ctx, weir.Request{})
			_, _ = f.gate.Acquire(ctx, weir.Request{})
			first.Done(weir.Ignore)
		}), mode)
	}
}

func TestNames(t *testing.T) {
	f := newFixture(t, oneSlot)
	for _, name := range []string{"api", "", "a/b", "..", "a b", strings.Repeat("x", 129)} {
		require.Error(t, f.registry.Watch(name, f.limiter), name)
	}
	f.registry.Remove("api")
	for i := range 1000 {
		require.NoError(t, f.registry.Watch(fmt.Sprint(i), f.limiter))
	}
	assert.ErrorContains(t, f.registry.Watch("more", f.limiter), "at most 1000")
}

func TestAnUpdateChangesOnlyWhatItNames(t *testing.T) {
	f := newFixture(t, adaptive.Config{MaxLimit: 1, Target: adaptive.Target{P90: time.Second, P99: 2 * time.Second}})
	f.admit()
	w := f.patch("api", `{"config": {"max_limit": 2, "target": {"p90": null}, "queue": {"max_wait": "1ms"}}}`)
	require.Equal(t, http.StatusOK, w.Code, w.Body)
	assert.JSONEq(t, `{"max_limit": 2, "target": {"p99": "2s"}, "queue": {"max_wait": "1ms"}}`, f.field("/gates/api", "config"))
	f.admit()
	f.refuse()

	require.Equal(t, http.StatusOK, f.patch("api", "mode: Dry-Run").Code)
	assert.Equal(t, admin.DryRun, f.gate.Mode())
	assert.Contains(t, f.field("/gates", "gates"), `"in_flight": 2`)
}

func TestAnInvalidUpdateChangesNothing(t *testing.T) {
	f := newFixture(t, adaptive.Config{MaxLimit: 5, TenantWeights: map[string]float64{"a": 2}})
	before := f.field("/gates/api", "config")
	for body, want := range map[string]string{
		`{mode: off, config: {tenant_weights: {a: 3}, min_limit: 6}}`: "min_limit is 6, and must be from 1 to 5",
		`{config: {max_limit: 9}, mode: of}`:                          "did you mean off?",
		`{mode: off, config: {maxlimt: 9}}`:                           "did you mean max_limit?",
		`{mode: off, max_limit: 9}`:                                   "choose from mode, config",
		`{mode: off, config: null}`:                                   "cannot be null",
		`{"mode": "off"`:                                              "line 1",
		``:                                                            "empty",
		"mode: off" + strings.Repeat(" ", 1<<20):                      "limit",
	} {
		w := f.patch("api", body)
		assert.Equal(t, http.StatusBadRequest, w.Code)
		assert.Contains(t, w.Body.String(), want)
	}
	assert.Equal(t, http.StatusNotFound, f.patch("other", "mode: off").Code)
	assert.Equal(t, http.StatusForbidden, serve(f.registry.Handler(admin.HandlerConfig{}), http.MethodPatch, "/gates/api", "mode: off").Code)
	assert.Equal(t, admin.Enforce, f.gate.Mode())
	assert.JSONEq(t, before, f.field("/gates/api", "config"))
}

// A panel is something that is not a gate, and has settings.
type panel struct {
	stats  atomic.Pointer[weir.Stats]
	config panelConfig
}

type panelConfig struct{ ForcedOff []string }

func (f *fixture) watch(name string, s weir.Stats) *panel {
	p := new(panel)
	p.stats.Store(&s)
	require.NoError(f, f.registry.Watch(name, p))
	return p
}

func (p *panel) Stats() weir.Stats          { return *p.stats.Load() }
func (p *panel) Config() panelConfig        { return p.config }
func (p *panel) Update(c panelConfig) error { p.config = c; return nil }

func TestWhatIsNotAGateIsListedAndUpdated(t *testing.T) {
	f := newFixture(t, oneSlot)
	p := f.watch("features", weir.Stats{Readings: []weir.Reading{{Name: "off", Value: 2}}})
	assert.JSONEq(t, `{"off": 2}`, f.field("/gates/features", "readings"))
	assert.Equal(t, http.StatusBadRequest, f.patch("features", `{mode: off, config: {forced_off: [b]}}`).Code)
	assert.Empty(t, p.config.ForcedOff)
	assert.Equal(t, http.StatusOK, f.patch("features", `config: {forced_off: [a]}`).Code)
	assert.Equal(t, []string{"a"}, p.config.ForcedOff)
}

func TestKeyedGatesAreTunedAsOne(t *testing.T) {
	f := &fixture{T: t}
	keyed, err := admin.NewKeyed(adaptive.New, oneSlot, 0)
	require.NoError(t, err)
	f.gate, err = f.registry.Add("routes", keyed)
	require.NoError(t, err)
	room := func(key string) (admitted int) {
		for range 5 {
			if _, err := f.gate.Acquire(t.Context(), weir.Request{Key: key}); err == nil {
				admitted++
			}
		}
		return admitted
	}
	assert.Equal(t, 1, room("old"))
	assert.Equal(t, http.StatusBadRequest, f.patch("routes", "config: {algorithm: {fixed: -1}}").Code)
	assert.Equal(t, http.StatusOK, f.patch("routes", "config: {algorithm: {fixed: 3}}").Code)
	assert.Equal(t, 2, room("old"))
	assert.Equal(t, 3, room("new"))
	assert.Regexp(t, `(?s)"name": "old".*"rejected": 7.*"name": "new".*"rejected": 2`, f.field("/gates/routes", "keys"))
}

func (f *fixture) level(query string) string {
	w := serve(f.registry.LevelHandler(), http.MethodGet, "/"+query, "")
	return strings.TrimSpace(fmt.Sprint(w.Code, " ", w.Header().Get(admin.LevelHeader)))
}

// overload refuses calls for a second.
func (f *fixture) overload() {
	defer f.admit().Done(weir.Ignore)
	for range 100 {
		f.refuse()
		time.Sleep(10 * time.Millisecond)
	}
}

func TestTheLevelFailsOnlyOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, oneSlot)
		f.watch("rate", weir.Stats{Level: weir.Shedding})
		assert.Equal(t, "200 safe", f.level("?fail_at=busy"), "a rate says nothing about the node")
		assert.Equal(t, "200 shedding", f.level("?gate=api&gate=rate"))

		f.overload()
		assert.Equal(t, "200 shedding", f.level(""))
		assert.Equal(t, "503 shedding", f.level("?fail_at=shedding"))
		f.gate.SetMode(admin.DryRun)
		assert.Equal(t, "200 safe", f.level("?fail_at=shedding"), "a dry run moves no traffic")
		f.gate.SetMode(admin.Enforce)

		time.Sleep(4 * time.Second)
		assert.Equal(t, "200 busy", f.level("?fail_at=shedding"))
		assert.Equal(t, "503 busy", f.level("?fail_at=busy"))
		time.Sleep(4 * time.Second)
		assert.Equal(t, "200 safe", f.level(""))
		assert.Equal(t, "400", f.level("?fail_at=safe"))
		assert.Equal(t, "404", f.level("?gate=other"))
	})
}

func TestTheLogHoldsChangesAndNotCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, oneSlot)
		p := f.watch("slow", weir.Stats{})
		var out bytes.Buffer
		ctx, stop := context.WithCancel(t.Context())
		go f.registry.Log(ctx, slog.New(slog.NewTextHandler(&out, nil)))
		f.overload()
		time.Sleep(10500 * time.Millisecond)
		f.patch("api", "{mode: off, config: {queue: {max_wait: 1s}}}")
		p.stats.Store(&weir.Stats{TargetUnreachable: true})
		time.Sleep(10 * time.Second)
		stop()
		synctest.Wait()

		want := []string{
			`WARN msg="level changed" gate=api from=safe to=shedding`,
			`INFO msg="level changed" gate=api from=shedding to=busy`,
			`INFO msg="level changed" gate=api from=busy to=safe`,
			`INFO msg="mode changed" gate=api from=enforce to=off`,
			`INFO msg="settings changed" gate=api`,
			`WARN msg="target unreachable" gate=slow`,
		}
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		require.Len(t, lines, len(want), out.String())
		for i, line := range lines {
			assert.Contains(t, line, want[i])
		}
	})
}
