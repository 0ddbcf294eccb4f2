package testkit

import "testing"

// LongSimulation skips a test under -short. It is for one that computes on a
// single goroutine, which the race detector slows tenfold to no purpose.
func LongSimulation(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("a long simulation")
	}
}
