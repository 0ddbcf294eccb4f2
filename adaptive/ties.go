package adaptive

import (
	"math"
	"slices"
	"time"
)

const (
	// A bottleneck keeps so many readings, for routes whose calls ripen late.
	keptReadings = 64
	// A reading tells about a route only if its queue would raise that route's log latency by leastTell.
	leastTell = 0.1
	// A route is tied to a bottleneck, or cleared of it, by tieSigmas standard errors.
	tieSigmas = 3
	// tieMemory bounds the weight of old readings, so that new ones can overturn them.
	tieMemory = 40
)

// A tie is the evidence on whether a route's calls wait in a bottleneck's queue: a
// regression of their rise in latency on the rise that the queue would give them.
type tie struct {
	bottleneck *bottleneck
	readTo     time.Duration
	xx, xy     float64
}

func (b *bottleneck) record(q reading, long bool) {
	if q.from >= q.to {
		return
	}
	if q.long = long; len(b.history) == keptReadings {
		i := max(slices.IndexFunc(b.history, func(q reading) bool { return !q.long }), 0)
		b.history = slices.Delete(b.history, i, i+1)
	}
	if n := len(b.history); n > 0 {
		q.from = max(q.from, b.history[n-1].to)
	}
	b.history = append(b.history, q)
}

// sortOut puts r with the bottleneck whose queue it waits in, or in none.
func (a *auto) sortOut(r *watched) {
	if !r.calls.known() {
		return
	}
	for i, b := range a.bottlenecks {
		if b == nil || len(b.members) == 0 {
			continue
		}
		for len(r.ties) <= i {
			r.ties = append(r.ties, tie{})
		}
		t := &r.ties[i]
		if t.bottleneck != b {
			*t = tie{bottleneck: b, readTo: math.MinInt64}
		}
		t.read(r, &a.scratch[0])
		switch sure := tieSigmas * math.Sqrt(t.xx); {
		case r.bottleneck == b && len(b.members) > 1 && t.xy < t.xx/3 && t.xx-t.xy > sure:
			b.drop(r)
		case r.bottleneck != b && t.xy > t.xx/2 && t.xy > sure:
			b.take(r)
		}
	}
}

// read takes in the readings for which r's calls have ripened.
func (t *tie) read(r *watched, scratch *profile) {
	b, s := t.bottleneck, r.calls
	ripe := b.now - s.ripe()
	for _, q := range b.history {
		if q.to > ripe {
			break
		} else if q.to <= t.readTo {
			continue
		}
		t.readTo = q.to
		waited, stretched := math.Log1p(max(q.wait, 0)/s.mean.Seconds()), math.Log(q.slowdown)
		x := min(waited, stretched)
		if x < leastTell || !q.long && r.bottleneck != b || s.collect(scratch, q.of(s.Recent), b.now).n == 0 {
			continue
		}
		rise := scratch.slower(&s.baseline)
		y := min(rise.Log, 2*x)
		if rise.Above(max(waited, stretched)+math.Ln2) && r.bottleneck != b { // it has a trouble of its own
			y = 0
		}
		keep := min(tieMemory/t.xx, 1)
		weight := x / (rise.Error*rise.Error + tolerance*tolerance)
		t.xx, t.xy = keep*t.xx+weight*x, keep*t.xy+weight*y
	}
}

// take adds a route that has been seen to wait in b's queue.
func (b *bottleneck) take(r *watched) {
	if old := r.bottleneck; old != nil {
		throughput := r.throughput
		clear(r.ties[slices.Index(b.bottlenecks, old):][:1])
		old.drop(r)
		b.add(r)
		r.throughput = throughput
	} else {
		b.add(r)
	}
	work := r.throughput * r.cost().Seconds()
	b.best, b.capacity = b.best+work, b.capacity+work
	if p := b.probe; p != nil && float64(r.InFlight) > b.limit/2 { // what the probe has seen was r's doing
		*p = probe{work: max(b.work(), leastLimit), queued: true, resume: b.aim(b.work())}
		b.setLimit(firstCut*b.work(), CauseLatency)
		return
	}
	b.setLimit(b.limit+work, b.cause)
}

// drop releases a route that does not wait in b's queue.
func (b *bottleneck) drop(r *watched) {
	share := 1 - r.throughput*r.cost().Seconds()/max(b.work(), 1e-9)
	if b.release(r); len(b.members) > 0 {
		b.best, b.capacity = b.best*share, b.capacity*share
		b.setLimit(b.limit*share, b.cause)
	}
}
