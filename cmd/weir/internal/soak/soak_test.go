package soak

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"net/http"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	length = flag.Duration("soak", 3*time.Second, "how long the soak test offers load")
	seed   = flag.Uint64("seed", 1, "picks the soak test's calls and disturbances")
)

const (
	// The system comes to rest and is examined after each round. The first warms it up.
	rounds = 3
	// longestWave lets the limiters settle into both overload and calm.
	longestWave = 10 * time.Second
	// mostCallers bounds the load if the system hangs.
	mostCallers = 500
	// patience is how long coming to rest may take on a loaded machine.
	patience = 30 * time.Second
	// Pools, timers and lease renewals make the heap and the goroutines vary by
	// this much. In ten minutes, heapSlack is 10 bytes a call.
	heapSlack      = 2 << 20
	goroutineSlack = 8
)

func TestNothingLeaksUnderOverloadAndDisturbance(t *testing.T) {
	logging.Disable() // go-redis complains of each restart
	before := runtime.NumGoroutine()
	t.Run("running", func(t *testing.T) {
		s, random := start(t), rand.New(rand.NewPCG(*seed, 0))
		s.callEveryWay()
		goroutines := runtime.NumGoroutine() + goroutineSlack
		var warmHeap uint64
		for round := range rounds {
			wave := min(*length/rounds, longestWave)
			for range *length / rounds / wave {
				s.wave(random, wave)
			}
			s.callEveryWay()
			s.awaitRest(goroutines)
			heap := liveHeap()
			if round == 0 {
				warmHeap = heap
			}
			t.Logf("round %d: heap %d KiB, %d goroutines", round, heap>>10, runtime.NumGoroutine())
			assert.Less(t, heap, warmHeap+heapSlack, "the heap has grown")
		}
		var refused uint64
		for _, a := range s.audits {
			stats := a.Stats()
			t.Logf("%s: %d admitted, %d refused, outcomes %v", a.name, stats.Admitted, stats.Rejected, stats.Completed)
			assert.Positive(t, stats.Admitted, a.name)
			refused += stats.Rejected
		}
		assert.Positive(t, refused, "there was no overload")
	})
	awaitGoroutines(t, before)
}

// wave offers half the service's capacity and then four times it. Meanwhile the
// settings change, and Redis freezes or dies and comes back empty.
func (s *system) wave(random *rand.Rand, length time.Duration) {
	var load sync.WaitGroup
	defer load.Wait()
	calls := rand.New(rand.NewPCG(random.Uint64(), 0))
	load.Go(func() {
		s.offer(calls, capacity/2, length/2, &load)
		s.offer(calls, capacity*4, length/2, &load)
	})

	outage := pick(random, s.redis.Kill, s.redis.Freeze)
	const steps = 8
	fails := random.IntN(steps - 2)
	for step := range steps {
		time.Sleep(length / steps)
		s.reconfigure(random)
		switch step {
		case fails:
			outage()
		case fails + 2:
			s.redis.Restart()
		}
	}
}

// offer starts calls at random times, whether or not earlier ones have ended.
func (s *system) offer(random *rand.Rand, rate float64, length time.Duration, load *sync.WaitGroup) {
	start, callers := time.Now(), make(chan struct{}, mostCallers)
	for at := time.Duration(0); at < length; at += time.Duration(random.ExpFloat64() / rate * float64(time.Second)) {
		time.Sleep(at - time.Since(start))
		c := randomCall(random)
		callers <- struct{}{}
		load.Go(func() {
			s.make(c)
			<-callers
		})
	}
}

// callEveryWay checks that no gate has stayed shut.
func (s *system) callEveryWay() {
	for way := range ways {
		require.Eventually(s, func() bool { return s.make(call{way: way, act: succeeds}) }, patience, serviceTime, "way %d", way)
	}
	for _, act := range []act{looksUp, reports, sendsEvents, relays, callsInTurn, callsAtOnce} {
		require.Eventually(s, func() bool { return s.make(call{act: act}) }, patience, serviceTime, act)
	}
}

// awaitRest waits until all books balance, and at most so many goroutines are left.
func (s *system) awaitRest(goroutines int) {
	require.EventuallyWithT(s, func(t *assert.CollectT) {
		for _, a := range s.audits {
			a.balance(t)
		}
		s.balanceProxy(t)
	}, patience, serviceTime)
	s.web.CloseIdleConnections()
	s.store.CloseIdleConnections()
	awaitGoroutines(s.T, goroutines)
}

func (s *system) balanceProxy(t require.TestingT) {
	request := must(http.NewRequest(http.MethodGet, s.adminURL+"/gates", nil))
	request.Close = true
	resp, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer resp.Body.Close()
	var state struct {
		Gates []map[string]json.RawMessage
	}
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&state))
	require.Len(t, state.Gates, 2)
	for _, gate := range state.Gates {
		assert.Equal(t, "0", string(gate["in_flight"]), "the proxy's %s: calls in flight", gate["name"])
		assert.Equal(t, "0", string(gate["queued"]), "the proxy's %s: calls waiting", gate["name"])
	}
}

// awaitGoroutines polls by hand, because Eventually starts goroutines itself.
func awaitGoroutines(t *testing.T, most int) {
	for deadline := time.Now().Add(patience); runtime.NumGoroutine() > most; time.Sleep(serviceTime) {
		if time.Now().After(deadline) {
			var stacks strings.Builder
			require.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
			t.Fatalf("more than %d goroutines are left:\n%s", most, &stacks)
		}
	}
}

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // a sync.Pool empties over two cycles
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
