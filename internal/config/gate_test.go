package config_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/spelling"
)

type handClock struct {
	weir.Clock
	now time.Duration
}

func (c *handClock) Now() time.Duration { return c.now }

func TestBuildsOnTheGivenClock(t *testing.T) {
	var g config.Gate
	require.NoError(t, spelling.Decode([]byte("adaptive: {algorithm: {fixed: 1}}"), &g))
	clock := new(handClock)
	gate, err := g.Build(clock)
	require.NoError(t, err)
	assert.Nil(t, g.Adaptive.Clock, "the settings can be built again on another clock")

	_, err = gate.Acquire(t.Context(), weir.Request{})
	require.NoError(t, err)
	_, err = gate.Acquire(t.Context(), weir.Request{})
	require.ErrorIs(t, err, weir.ErrRejected)
	clock.now = time.Second
	assert.Equal(t, time.Second, gate.(weir.Reporter).Stats().Oldest)
}

func TestABreakerIsGivenTheClock(t *testing.T) {
	clock := new(handClock)
	gate, err := config.Gate{Breaker: new(breaker.Config)}.Build(clock)
	require.NoError(t, err)
	assert.Same(t, clock, gate.(*breaker.Breaker).Config().Clock)
}

func TestNoKindIsTheDefaultLimiter(t *testing.T) {
	gate, err := config.Gate{}.Build(nil)
	require.NoError(t, err)
	assert.Positive(t, gate.(weir.Reporter).Stats().Limit)
}

func TestAnInvalidValueHasItsLine(t *testing.T) {
	err := spelling.Decode([]byte("adaptive:\n  max_limit: 5\n  queue:\n    max_wait: -1s"), new(config.Gate))
	assert.ErrorContains(t, err, "line 4: adaptive: queue.max_wait is -1s")
}

func TestEveryKindHasAConstructor(t *testing.T) {
	var all config.Gate
	for field, value := range reflect.ValueOf(&all).Elem().Fields() {
		value.Set(reflect.New(field.Type.Elem()))
		if _, err := config.New(value.Elem().Interface()); err != nil {
			assert.NotContains(t, err.Error(), "no kind of gate", field.Name)
		}
	}
	assert.ErrorContains(t, all.Validate(), "a gate has one kind")
}
