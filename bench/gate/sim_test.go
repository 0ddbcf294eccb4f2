package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

// BenchmarkSimulator reports simulated calls a second, on one core.
func BenchmarkSimulator(b *testing.B) {
	backend := sim.Backend{Workers: 50, Service: []sim.Class{{Share: 1, Mean: 10 * time.Millisecond, Sigma: 0.5}}}
	for name, rate := range map[string]float64{"healthy": 4000, "overloaded": 10_000} {
		b.Run(name, func(b *testing.B) {
			s := sim.Scenario{Timeout: time.Second, Phases: []sim.Phase{{Length: time.Minute, Rate: rate, Backends: []sim.Backend{backend}}}}
			calls := 0
			for b.Loop() {
				r, err := sim.Run(s, func(c weir.Clock) (weir.Gate, error) { return adaptive.New(adaptive.Config{Clock: c}) }, sim.Options{})
				require.NoError(b, err)
				calls += r.Calls
			}
			b.ReportMetric(float64(calls)/b.Elapsed().Seconds(), "calls/s")
		})
	}
}
