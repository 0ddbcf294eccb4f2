package sim

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir"
)

// traffic is where the run has got to in the scenario's phases.
type traffic struct {
	played      int // phases begun
	phase       *Phase
	began, ends time.Duration
	capacity    float64
	idle        time.Duration
	errorShare  float64
	sources     []*counter

	arrivesAt time.Duration
	callers   int

	// Of recorded calls:
	read     func() (Call, bool)
	recorded Call
	meanWork float64
	drainsAt time.Duration // when an ideal backend would have served those so far
	err      error
}

// nextPhase starts the next phase. After the last, calls stop arriving and the
// backends stay as they are, until the calls under way have ended.
func (e *engine) nextPhase() {
	e.arrivesAt, e.began, e.ends = never, e.now, never
	if e.played == len(e.Phases)*max(e.Repeat, 1) {
		e.phase, e.length = &Phase{}, e.now
		return
	}
	p := &e.Phases[e.played%len(e.Phases)]
	e.played++
	e.phase, e.ends = p, e.now+p.Length
	e.capacity, e.idle, e.errorShare = p.capacity(e.Scenario.tiers()), p.idle(), 0
	for i, b := range p.Backends {
		e.tiers[i].Backend = b
		e.tiers[i].update(e.now)
		e.errorShare += (1 - e.errorShare) * b.ErrorShare
	}
	e.sources = e.sources[:0]
	for _, s := range p.Sources {
		e.sources = append(e.sources, e.source(s.Name))
	}
	if e.read != nil {
		e.ends = never
		e.scheduleRecorded()
		return
	}

	if p.Callers > 0 {
		e.ideal += p.Length.Seconds() * min(max(e.capacity-p.Rate, 0), (1-e.errorShare)*float64(p.Callers)/(e.idle+p.Think).Seconds())
	}
	for ; e.callers < p.Callers; e.callers++ {
		e.after(e.think(), e.newCall(), (*engine).callAgain)
	}
	e.scheduleArrival()
}

func (e *engine) rate() float64 {
	p := e.phase
	if p.RampTo == 0 {
		return p.Rate
	}
	return p.Rate + (p.RampTo-p.Rate)*float64(e.now-e.began)/float64(p.Length)
}

// scheduleArrival thins arrivals at the phase's highest rate down to its ramp.
func (e *engine) scheduleArrival() {
	gap := e.rng.ExpFloat64() / max(e.phase.Rate, e.phase.RampTo) * float64(time.Second)
	if e.arrivesAt = never; gap < float64(e.ends-e.now) {
		e.arrivesAt = e.now + time.Duration(gap)
	}
}

func (e *engine) arrive() {
	if e.read != nil {
		e.arriveRecorded()
		return
	}
	e.scheduleArrival()
	rate := e.rate()
	if e.phase.RampTo != 0 && e.rng.Float64()*max(e.phase.Rate, e.phase.RampTo) > rate {
		return
	}
	c := e.newCall()
	if fails := e.draw(c); !fails {
		e.ideal += min(1, e.capacity/(rate*(1-e.errorShare)))
	}
	e.begin(c)
}

func (e *engine) scheduleRecorded() {
	var more bool
	switch e.recorded, more = e.read(); {
	case !more:
	case e.recorded.At > maxLength:
		e.err = errors.New("sim: the calls span more than the limit of a year")
	case e.pending.Len()+len(e.timers) > maxRecorded:
		e.err = fmt.Errorf("sim: the calls in flight are over the limit of %.0f: lower the speed or the timeout", maxRecorded)
	default:
		e.arrivesAt = max(e.recorded.At, e.now)
		return
	}
	e.arrivesAt, e.length = never, e.now
}

// arriveRecorded plays a recorded call. There is no rate to compare with
// capacity, so it counts towards the ideal if a backend that took only such
// calls would have started it within one mean service time.
func (e *engine) arriveRecorded() {
	c, work := e.newCall(), min(max(e.recorded.Work, 0), maxLength)
	e.scheduleRecorded()
	e.draw(c)
	e.meanWork += (float64(work) - e.meanWork) / float64(e.calls)
	last := len(c.legs) - 1
	c.legs[last].work = work
	c.setOnTime(e.idle - e.tiers[last].mean() + time.Duration(e.meanWork))
	workers := float64(max(e.tiers[last].Workers, 1))
	if float64(e.drainsAt-e.now) <= e.meanWork*(2-1/workers) { // work in progress, and one more round
		e.ideal++
		e.drainsAt = max(e.drainsAt, e.now) + time.Duration(float64(work)/workers)
	}
	e.capacity = workers / time.Duration(max(e.meanWork, 1)).Seconds()
	e.begin(c)
}

func (e *engine) think() time.Duration {
	return time.Duration(float64(e.phase.Think) * e.rng.ExpFloat64())
}

// callAgain makes a closed-loop caller's next call, if the phase still has a place for it.
func (e *engine) callAgain(c *call) {
	if e.callers > e.phase.Callers {
		e.callers--
		e.spare = append(e.spare, c)
		return
	}
	e.draw(c)
	c.repeats = true
	e.begin(c)
}

func (e *engine) newCall() *call {
	n := len(e.spare)
	if n == 0 {
		return &call{Context: context.Background(), engine: e, legs: make([]leg, len(e.tiers))}
	}
	c := e.spare[n-1]
	e.spare = e.spare[:n-1]
	return c
}

// draw settles everything random about a call as it arrives, so that every gate
// meets the same calls. It reports whether the call is bound to fail.
func (e *engine) draw(c *call) (fails bool) {
	e.calls++
	c.tries, c.repeats, c.request, c.source = 0, false, weir.Request{}, nil
	c.backoff = time.Duration(float64(e.Backoff) * (0.5 + e.rng.Float64()))
	for i := range c.legs {
		t, leg := &e.tiers[i], &c.legs[i]
		leg.gate, leg.network, leg.work = t.gates[0], t.Network, 0
		if len(t.gates) > 1 {
			leg.gate = t.gates[e.rng.IntN(len(t.gates))]
		}
		if len(t.Service) > 0 {
			leg.work = t.Service[pick(e.rng, t.Service, func(c *Class) float64 { return c.Share })].Draw(e.rng)
		}
		leg.fails = t.ErrorShare > 0 && e.rng.Float64() < t.ErrorShare
		fails = fails || leg.fails
	}
	c.setOnTime(e.idle)
	if len(e.sources) > 0 {
		i := pick(e.rng, e.phase.Sources, func(s *Source) float64 { return s.Share })
		source := e.phase.Sources[i]
		if source.Tenants > 0 {
			source.Tenant += strconv.Itoa(e.rng.IntN(source.Tenants))
		}
		c.source, c.request = e.sources[i], weir.Request{Key: source.Tenant, Tenant: source.Tenant, Priority: source.Priority}
	}
	return fails
}

// setOnTime allows a call twice what it would take on an idle service. A short
// call may always wait for one mean latency.
func (c *call) setOnTime(mean time.Duration) {
	var idle time.Duration
	for i := range c.legs {
		idle += c.legs[i].network + c.legs[i].work
	}
	c.onTime = idle + max(idle, mean)
}
