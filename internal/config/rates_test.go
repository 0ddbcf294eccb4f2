package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/spelling"
)

func TestRateLimitsAdmitWhatTheirSpellingSays(t *testing.T) {
	for text, want := range map[string]int{
		"token_bucket: {rate: 1/hour, burst: 3}":                 3,
		"leaky_bucket: {rate: 1/hour, max_wait: 5s}":             1,
		"fixed_window: {limit: 5, window: 366d}":                 5,
		"sliding_window: {limit: 6, window: 1h}":                 6,
		"stock: {count: 2}":                                      2,
		"latency_rate: {target: {p99: 200ms}, max_rate: 0.0001}": 4,
	} {
		var settings config.Gate
		require.NoError(t, spelling.Decode([]byte(text), &settings), text)
		gate, err := settings.Build(nil)
		require.NoError(t, err)
		for i := range want + 1 {
			_, err := gate.Acquire(t.Context(), weir.Request{NoWait: true})
			require.Equal(t, i < want, err == nil, "%s, call %d", text, i)
		}
	}
}

func TestABadRateLimitIsAnErrorAtItsLine(t *testing.T) {
	var settings config.Gate
	var mistake *spelling.Error
	require.ErrorAs(t, spelling.Decode([]byte("token_bucket:\n  rate: 5\n  burst: -1\n"), &settings), &mistake)
	require.Equal(t, 3, mistake.Line)
}
