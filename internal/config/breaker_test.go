package config_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/spelling"
)

func TestBreakerIsSpelled(t *testing.T) {
	var g config.Gate
	require.NoError(t, spelling.Decode([]byte("breaker: {min_calls: 30, failure_share: 0.4, open_for: 4s, force: open}"), &g))
	gate, err := g.Build(nil)
	require.NoError(t, err)
	assert.Equal(t, breaker.Config{
		MinCalls: 30, FailureShare: 0.4, OpenFor: 4 * time.Second, Force: breaker.ForceOpen, Window: 10 * time.Second, Probes: 3,
	}, gate.(*breaker.Breaker).Config())

	assert.ErrorContains(t, spelling.Decode([]byte("breaker: {failure_share: 40}"), new(config.Gate)), "failure_share is 40")
}
