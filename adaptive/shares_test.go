package adaptive_test

import (
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
)

// from is a calm phase and then an overload of the usual backend, by the given sources.
func from(rate float64, sources ...sim.Source) sim.Scenario {
	for i := range sources {
		sources[i].Name = strconv.Itoa(i)
	}
	overload := phase(30*time.Second, rate, usual)
	overload.Sources = sources
	return story(phase(2*time.Second, 1000, usual), overload)
}

func TestCriticalCallsGetThroughAnOverload(t *testing.T) {
	overSeeds(t, func(t trial) {
		idle := t.play(adaptive.Config{}, story(phase(30*time.Second, 200, usual)))
		for _, queue := range []adaptive.Queue{{}, {MaxWait: 50 * ms}} {
			r := t.play(adaptive.Config{Queue: queue}, from(6000, sim.Source{Share: 1, Priority: weir.Critical}, sim.Source{Share: 4}))
			assert.GreaterOrEqual(t, servedOf(r.Sources[0].Summary), 0.999)
			assert.Less(t, r.Sources[0].P99, idle.P99*3/2)
			assert.Greater(t, r.Goodput, 0.95)
		}
	})
}

func TestEachPriorityIsShedBeforeTheNext(t *testing.T) {
	overSeeds(t, func(t trial) {
		for _, algorithm := range []adaptive.Algorithm{adaptive.Auto{}, adaptive.Fixed(32)} {
			r := t.play(adaptive.Config{Algorithm: algorithm}, from(8000,
				sim.Source{Share: 1, Priority: weir.Critical}, sim.Source{Share: 8, Priority: weir.High}, sim.Source{Share: 7, Priority: weir.Sheddable}))
			assert.Greater(t, servedOf(r.Sources[0].Summary), 0.99)
			assert.Greater(t, servedOf(r.Sources[1].Summary), 0.33)
			assert.Less(t, servedOf(r.Sources[2].Summary), 0.05)
			assert.Less(t, r.Loss, 0.05)
		}
	})
}

func TestCallsThatAreAllCriticalAreStillLimited(t *testing.T) {
	overSeeds(t, func(t trial) {
		assert.Less(t, t.play(adaptive.Config{}, from(6000, sim.Source{Share: 1, Priority: weir.Critical})).Loss, 0.05)
	})
}

func TestANoisyTenantDoesNotHurtQuietOnes(t *testing.T) {
	overCases(t, []float64{1400, 400}, func(t trial, quiet float64) {
		r := t.play(adaptive.Config{}, from(20_000+quiet, sim.Source{Share: 20_000, Tenant: "noisy"}, sim.Source{Share: quiet, Tenant: "quiet", Tenants: 20}))
		assert.Greater(t, servedOf(r.Sources[1].Summary), 0.99)
		assert.Greater(t, r.Goodput, 0.95)
	})
}

func TestGreedyTenantsShareByWeight(t *testing.T) {
	overSeeds(t, func(t trial) {
		c := adaptive.Config{TenantWeights: map[string]float64{"gold": 3}}
		r := t.play(c, from(12_000, sim.Source{Share: 1, Tenant: "gold"}, sim.Source{Share: 3, Tenant: "plain"}))
		assert.InEpsilon(t, 3, share(r.Sources[0].Served, r.Sources[1].Served), 0.2)
	})
}

func TestVeryManyTenantsAreLimitedLikeOne(t *testing.T) {
	overSeeds(t, func(t trial) {
		assert.Less(t, t.play(adaptive.Config{}, from(6000, sim.Source{Share: 1, Tenant: "t", Tenants: 100_000})).Loss, 0.05)
	})
}

func TestOneFreeSlotGoesToExactlyOneOfManyTenants(t *testing.T) {
	l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(10)})
	hold(t, l, 9)
	var admitted atomic.Int32
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			if _, err := l.Acquire(t.Context(), weir.Request{Tenant: strconv.Itoa(i), Priority: weir.Priority(i % 3)}); err == nil {
				admitted.Add(1)
			}
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, admitted.Load())
}

func TestAFixedLimitKeepsNoSlotsBackWhenNobodyIsFavoured(t *testing.T) {
	overSeeds(t, func(t trial) {
		r := t.play(adaptive.Config{Algorithm: adaptive.Fixed(20)}, from(6000, sim.Source{Share: 1, Tenant: "t", Tenants: 2}))
		assert.Greater(t, r.Goodput, 0.95)
	})
}

// One tenant's quick calls need 2.5 of the 20 workers, and the other's long ones 30.
func TestTenantsShareWorkAndNotCalls(t *testing.T) {
	overSeeds(t, func(t trial) {
		s := story(traffic(10*time.Second, rates{"quick": 250, "long": 20}), traffic(time.Minute, rates{"quick": 250, "long": 100}))
		s.Resources, s.Routes = []sim.Resource{{Name: "db", Workers: 20}}, []sim.Route{on("db", "quick", 10*ms), on("db", "long", 300*ms)}
		r := t.playAltered(s, func(r *weir.Request) { r.Tenant, r.Route = r.Route, "" })
		assert.Greater(t, servedOf(r.route("quick").Summary), 0.99)
		assert.Greater(t, r.route("long").Goodput, 0.8)
	})
}

func TestEndlessTenantsLeaveMemoryBounded(t *testing.T) {
	testkit.LongSimulation(t)
	l, before := newLimiter(t, adaptive.Config{}), heap()
	for i := range 200_000 {
		permit, _ := l.Acquire(t.Context(), weir.Request{Tenant: strconv.Itoa(i)})
		permit.Done(weir.Success)
	}
	assert.Less(t, heap()-before, int64(1<<20))
	runtime.KeepAlive(l)
}
