package testkit

import "testing"

// LongSimulation skips a test under -short. It is for one that spends its time in
// the simulator, which the race detector slows tenfold to no purpose.
func LongSimulation(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("a long simulation")
	}
}
