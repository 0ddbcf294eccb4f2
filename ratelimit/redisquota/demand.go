package redisquota

import (
	"math"
	"time"
)

const (
	// demandMemory is how far back demand is averaged: long enough to smooth the
	// arrivals at a quiet node, short enough to follow a shift within a second.
	demandMemory = 300 * time.Millisecond
	// shortestSpan keeps a few calls that come together from reading as a flood.
	shortestSpan = 20 * time.Millisecond
	// busyCalls is how many recent calls make a lease worth having.
	busyCalls = 4
)

// A demand estimates what a node is offered for one key.
type demand struct {
	// Since the last fold:
	newCalls, newUnits, newDearest float64
	foldedAt                       time.Duration
	// Sums that fade with age:
	calls, units, seconds float64
	// dearest is the highest recent cost, and surge the rate before the last fold.
	dearest, surge float64
}

func (d *demand) add(cost float64) {
	d.newCalls++
	d.newUnits += cost
	if cost > d.newDearest {
		d.newDearest, d.dearest = cost, max(d.dearest, cost)
	}
}

// fold brings the estimates up to now. A fleet that renews seldom remembers longer.
func (d *demand) fold(now, interval time.Duration) {
	elapsed := (now - d.foldedAt).Seconds()
	kept := math.Exp(-elapsed / max(demandMemory, interval).Seconds())
	d.calls, d.units, d.seconds = d.calls*kept+d.newCalls, d.units*kept+d.newUnits, d.seconds*kept+elapsed
	d.surge, d.dearest = d.newUnits/max(elapsed, shortestSpan.Seconds()), max(d.newDearest, d.cost())
	d.newCalls, d.newUnits, d.newDearest, d.foldedAt = 0, 0, 0, now
}

// rate is the units offered a second, and never zero.
func (d *demand) rate() float64 {
	span := max(d.seconds, shortestSpan.Seconds())
	if !d.busy() {
		span = max(span, demandMemory.Seconds())
	}
	return max(d.units/span, minRate)
}

// cost is that of a typical call.
func (d *demand) cost() float64 {
	if d.calls < minRate {
		return 1
	}
	return d.units / d.calls
}

func (d *demand) busy() bool { return d.calls >= busyCalls }
