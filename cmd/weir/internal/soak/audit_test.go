package soak

import (
	"context"
	"sync/atomic"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
)

type reportingGate interface {
	weir.Gate
	weir.Reporter
}

// An audit keeps its own books on a gate, to hold the gate's Stats against.
type audit struct {
	reportingGate
	name              string
	offered, admitted atomic.Uint64
}

func (a *audit) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	a.offered.Add(1)
	permit, err := a.reportingGate.Acquire(ctx, r)
	if err == nil {
		a.admitted.Add(1)
	}
	return permit, err
}

// balance checks a gate that is at rest.
func (a *audit) balance(t assert.TestingT) {
	s := a.Stats()
	var completed uint64
	for _, n := range s.Completed {
		completed += n
	}
	assert.Equal(t, a.offered.Load(), s.Admitted+s.Rejected, "%s: calls offered", a.name)
	assert.Equal(t, a.admitted.Load(), s.Admitted, "%s: calls admitted", a.name)
	assert.Equal(t, s.Admitted, completed, "%s: permits handed back", a.name)
	assert.Zero(t, s.InFlight, "%s: calls in flight", a.name)
	assert.Zero(t, s.Queued, "%s: calls waiting", a.name)
	for _, route := range s.Routes {
		assert.Zero(t, route.InFlight, "%s: calls in flight on %q", a.name, route.Route)
		assert.Zero(t, route.Streams, "%s: streams open on %q", a.name, route.Route)
	}
}
