package adaptive_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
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

func (r run) servedOf(source int) float64 {
	return share(r.Sources[source].Served, r.Sources[source].Offered)
}

func TestCriticalCallsGetThroughAnOverload(t *testing.T) {
	idle := play(t, adaptive.Config{}, story(phase(30*time.Second, 200, usual)))
	for _, queue := range []adaptive.Queue{{}, {MaxWait: 50 * ms}} {
		r := play(t, adaptive.Config{Queue: queue}, from(6000, sim.Source{Share: 1, Priority: weir.Critical}, sim.Source{Share: 4}))
		assert.GreaterOrEqual(t, r.servedOf(0), 0.999)
		assert.Less(t, r.Sources[0].P99, idle.P99*3/2)
		assert.Greater(t, r.Goodput, 0.95)
	}
}

func TestEachPriorityIsShedBeforeTheNext(t *testing.T) {
	for _, algorithm := range []adaptive.Algorithm{adaptive.Auto{}, adaptive.Fixed(32)} {
		r := play(t, adaptive.Config{Algorithm: algorithm}, from(8000,
			sim.Source{Share: 1, Priority: weir.Critical}, sim.Source{Share: 8, Priority: weir.High}, sim.Source{Share: 7, Priority: weir.Sheddable}))
		assert.Greater(t, r.servedOf(0), 0.99)
		assert.Greater(t, r.servedOf(1), 0.33)
		assert.Less(t, r.servedOf(2), 0.05)
		assert.Less(t, r.Loss, 0.05)
	}
}

func TestCallsThatAreAllCriticalAreStillLimited(t *testing.T) {
	assert.Less(t, play(t, adaptive.Config{}, from(6000, sim.Source{Share: 1, Priority: weir.Critical})).Loss, 0.03)
}

func TestANoisyTenantDoesNotHurtQuietOnes(t *testing.T) {
	for _, quiet := range []float64{400, 1400} {
		r := play(t, adaptive.Config{}, from(20_000+quiet, sim.Source{Share: 20_000, Tenant: "noisy"}, sim.Source{Share: quiet, Tenant: "quiet", Tenants: 20}))
		assert.Greater(t, r.servedOf(1), 0.99)
		assert.Greater(t, r.Goodput, 0.95)
	}
}

func TestGreedyTenantsShareByWeight(t *testing.T) {
	c := adaptive.Config{TenantWeights: map[string]float64{"gold": 3}}
	r := play(t, c, from(12_000, sim.Source{Share: 1, Tenant: "gold"}, sim.Source{Share: 3, Tenant: "plain"}))
	assert.InEpsilon(t, 3, share(r.Sources[0].Served, r.Sources[1].Served), 0.2)
}

func TestVeryManyTenantsAreLimitedLikeOne(t *testing.T) {
	assert.Less(t, play(t, adaptive.Config{}, from(6000, sim.Source{Share: 1, Tenant: "t", Tenants: 100_000})).Loss, 0.03)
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
	r := play(t, adaptive.Config{Algorithm: adaptive.Fixed(20)}, from(6000, sim.Source{Share: 1, Tenant: "t", Tenants: 2}))
	assert.Greater(t, r.Goodput, 0.95)
}
