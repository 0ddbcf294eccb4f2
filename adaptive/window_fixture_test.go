package adaptive_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

// A law gives the fate of a call from the number in flight as it is admitted, itself included.
type law func(inFlight int) (time.Duration, weir.Outcome)

// alike makes every call take the same time, however many there are.
func alike(took time.Duration) law {
	return func(int) (time.Duration, weir.Outcome) { return took, weir.Success }
}

// queued makes calls slower in step with the number in flight beyond the workers.
func queued(workers int, took time.Duration) law {
	return func(inFlight int) (time.Duration, weir.Outcome) {
		return took * time.Duration(max(inFlight, workers)) / time.Duration(workers), weir.Success
	}
}

// timedOut makes every call end in overload after a time.
func timedOut(after time.Duration) law {
	return func(int) (time.Duration, weir.Outcome) { return after, weir.Overload }
}

// A desk writes the Windows of one route by hand, a millisecond at a time, and hands
// them straight to Auto's Controller. It has no limiter and no chance in it: calls
// come evenly, and a law says how each ends.
type desk struct {
	controller adaptive.Controller
	decision   adaptive.Decision
	route      adaptive.Route
	now, next  time.Duration
	running    []adaptive.Call // as they will end
	// limits has each limit of the last offer, in order.
	limits []adaptive.Group
}

// open stands for no limit.
var open = adaptive.Group{Limit: math.Inf(1)}

func newDesk(t *testing.T) *desk {
	c, err := adaptive.Auto{}.NewController()
	require.NoError(t, err)
	return &desk{controller: c, decision: c.Update(adaptive.Window{Limit: 100_000, Cores: 2})}
}

// limit is the one on the route.
func (d *desk) limit() adaptive.Group {
	if len(d.decision.Routes) == 0 || d.decision.Routes[0].Group == 0 {
		return open
	}
	return d.decision.Groups[d.decision.Routes[0].Group-1]
}

func (d *desk) baseline() time.Duration { return d.decision.Routes[0].Baseline }

// offer sends so many calls a second for a time, or until done reports true.
func (d *desk) offer(rate int, length time.Duration, fate law, done func(*desk) bool) {
	d.limits = []adaptive.Group{d.limit()}
	for end := d.now + length; d.now < end && (done == nil || !done(d)); {
		d.now += ms
		d.route.Busy += time.Duration(d.route.InFlight) * ms
		d.endCalls()
		if d.now%(time.Second/time.Duration(rate)) == 0 {
			d.arrive(fate)
		}
		if d.now >= d.next {
			d.decision = d.controller.Update(adaptive.Window{End: d.now, Limit: 100_000, Cores: 2, Routes: []*adaptive.Route{&d.route}})
			if d.next = d.now + d.decision.Next; d.limit() != d.limits[len(d.limits)-1] {
				d.limits = append(d.limits, d.limit())
			}
		}
	}
}

func (d *desk) arrive(fate law) {
	r := &d.route
	if float64(r.InFlight) >= max(math.Round(d.limit().Limit), 1) {
		r.Rejected++
		return
	}
	r.Admitted++
	r.InFlight++
	c := adaptive.Call{Start: d.now, InFlight: int32(r.InFlight)}
	r.Calls.Recent = append(r.Calls.Recent[max(len(r.Calls.Recent)-700, 0):], c)
	c.Took, c.Outcome = fate(r.InFlight)
	d.running = append(d.running, c)
}

func (d *desk) endCalls() {
	r, s := &d.route, &d.route.Calls
	d.running = slices.DeleteFunc(d.running, func(c adaptive.Call) bool {
		if c.Start+c.Took > d.now {
			return false
		}
		r.InFlight--
		r.Ended++
		if i := slices.IndexFunc(s.Recent, func(o adaptive.Call) bool { return o.Start == c.Start }); i >= 0 {
			s.Recent[i] = c
		}
		if c.Outcome == weir.Overload {
			r.Overloads++
			return true
		}
		s.Served++
		memory := min(s.Served, 32)
		s.Mean += (c.Took - s.Mean) / time.Duration(memory)
		s.Log += (math.Log(float64(c.Took)) - s.Log) / float64(memory)
		return true
	})
}
