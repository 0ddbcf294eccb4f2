package weir_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/gatetest"
)

// own is a user's wrapper with no Stats of its own.
type own struct{ weir.Gate }

func (o own) Unwrap() weir.Gate { return o.Gate }

func keyedOf(t *testing.T, newGate func(key string) weir.Gate) *weir.Keyed {
	t.Helper()
	k, err := weir.NewKeyed(weir.KeyedConfig{New: func(key string) (weir.Gate, error) { return newGate(key), nil }})
	require.NoError(t, err)
	return k
}

func TestPartsAndFindLookThroughEveryWrapper(t *testing.T) {
	first, perKey, last := fixed(t, 1), fixed(t, 2), &gatetest.Recorder{}
	keyed := keyedOf(t, func(string) weir.Gate { return own{perKey} })
	gate := own{weir.Chain(own{first}, struct{ *weir.Keyed }{keyed}, last)}
	acquire(t, gate, "a")

	assert.True(t, slices.Equal([]weir.Gate{first, keyed, last}, slices.Collect(weir.Parts(gate))))
	assert.True(t, slices.Equal([]*adaptive.Limiter{first, perKey}, slices.Collect(weir.Find[*adaptive.Limiter](gate))))
	assert.True(t, slices.Equal([]*weir.Keyed{keyed}, slices.Collect(weir.Find[*weir.Keyed](gate))))
	for found := range weir.Find[*adaptive.Limiter](gate) {
		assert.Same(t, first, found)
		break
	}
}

// listener is a gate that counts what its streams report.
type listener struct{ events, resumes, ends atomic.Int64 }

func (l *listener) Acquire(context.Context, weir.Request) (weir.Permit, error) {
	return weir.NewPermit(l, 0), nil
}
func (l *listener) Event(uint64)                 { l.events.Add(1) }
func (l *listener) Resume(uint64)                { l.resumes.Add(1) }
func (l *listener) Release(uint64, weir.Outcome) { l.ends.Add(1) }

func TestAStreamsEventsReachEveryGateUntilItEnds(t *testing.T) {
	var a, b listener
	gate := weir.Chain(&a, fixed(t, 5), keyedOf(t, func(string) weir.Gate { return &b }))
	permit := acquire(t, gate, "")
	assert.Zero(t, testing.AllocsPerRun(9, permit.Event))
	permit.Resume()
	permit.Done(weir.Success)
	acquire(t, gate, "") // reuses the tickets
	permit.Event()
	permit.Resume()
	for _, l := range []*listener{&a, &b} {
		assert.Equal(t, []int64{10, 1, 1}, []int64{l.events.Load(), l.resumes.Load(), l.ends.Load()})
	}
}

func TestAnEventThatRacesDoneNeverReachesTheNextCall(t *testing.T) {
	var streamed, other listener
	streams, others := weir.Chain(&streamed, &streamed), weir.Chain(&other, &other)
	const calls = 2000
	var wg sync.WaitGroup
	for range calls {
		permit := acquire(t, streams, "")
		wg.Go(func() {
			for range 20 {
				permit.Event()
			}
			permit.Done(weir.Success)
		})
		wg.Go(func() {
			permit.Done(weir.Success)
			next, _ := others.Acquire(t.Context(), weir.Request{})
			next.Done(weir.Success)
		})
	}
	wg.Wait()
	assert.EqualValues(t, 2*calls, streamed.ends.Load())
	assert.Zero(t, other.events.Load())
}
