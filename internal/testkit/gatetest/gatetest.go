// Package gatetest has gates for testing middleware.
package gatetest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
)

// patience is far longer than a loaded machine takes to do what is awaited.
const patience = 20 * time.Second

// Refusing is a gate that refuses every call with Err.
type Refusing struct{ Err error }

// Acquire implements [weir.Gate].
func (g Refusing) Acquire(context.Context, weir.Request) (weir.Permit, error) {
	return weir.Permit{}, g.Err
}

// A Recorder is a gate that admits every call and notes what it is told.
type Recorder struct {
	mu       sync.Mutex
	requests []weir.Request
	outcomes []weir.Outcome
	events   []byte
}

// Acquire implements [weir.Gate].
func (g *Recorder) Acquire(_ context.Context, r weir.Request) (weir.Permit, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.requests = append(g.requests, r)
	return weir.NewPermit(&slot{gate: g}, 0), nil
}

type slot struct {
	gate  *Recorder
	ended bool
}

func (s *slot) Release(_ uint64, o weir.Outcome) {
	s.unlessEnded(func() { s.gate.outcomes, s.ended = append(s.gate.outcomes, o), true })
}

func (s *slot) Event(uint64)  { s.unlessEnded(func() { s.gate.events = append(s.gate.events, 'E') }) }
func (s *slot) Resume(uint64) { s.unlessEnded(func() { s.gate.events = append(s.gate.events, 'R') }) }

func (s *slot) unlessEnded(note func()) {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	if !s.ended {
		note()
	}
}

// Events spells what streams have reported so far: E for an event and R for a resume.
func (g *Recorder) Events() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return string(g.events)
}

// Requests returns the calls so far.
func (g *Recorder) Requests() []weir.Request {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.requests)
}

// Outcomes returns how calls have ended, in that order.
func (g *Recorder) Outcomes() []weir.Outcome {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.outcomes)
}

// InFlight counts the permits that are out.
func (g *Recorder) InFlight() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.requests) - len(g.outcomes)
}

// Await waits for as many ends as there are outcomes in want, and requires them to match.
func (g *Recorder) Await(t testing.TB, want ...weir.Outcome) {
	t.Helper()
	Eventually(t, func() bool { return len(g.Outcomes()) >= len(want) })
	require.Equal(t, want, g.Outcomes())
}

// Eventually waits for something that another goroutine is about to do.
func Eventually(t testing.TB, done func() bool) {
	t.Helper()
	require.Eventually(t, done, patience, time.Millisecond)
}
