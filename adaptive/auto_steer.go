package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
)

const (
	// The slowdown to aim for is a queue just long enough that no worker idles. A
	// small limit needs a longer one, which also evens out the members of a fleet.
	aimQueue, aimSmall = 0.12, 0.5
	// A quick route may wait as if it took unnoticed, where the others take that long.
	unnoticed = 25 * time.Millisecond
	// aimFailing is the share of calls that may fail because of the load.
	aimFailing = 0.03
	// A round lasts until it has a standard error of roundError. It then moves the limit by
	// half of gain times what the formula says, or all of that if it is far off.
	roundError, gain = 0.08, 0.6
	// With no queue the limit grows by at least firstPace in a round, and paceGrowth times faster in each.
	firstPace, paceGrowth = 0.03, 1.8
	shareMemory           = 64
	trackMem              = 4.0
	leastGain             = 1.0
	farSig                = 3.0
	mostPace              = math.Ln2
	floorOn               = 0
	wary                  = 0.35
	sagOff                = 0.1
	waryKeep              = 0.5
	// Cuts have not helped if latency is still high at squeezed times the best limit.
	squeezed = 0.65

	// leastWaiting calls keep a few busy cores over 90% busy at twice their capacity.
	leastWaiting = 2.3
	// A backend of a worker or two needs a longer queue while more than mostIdle of the calls find it idle.
	mostIdle = 0.15
	// With over waitingPerCore calls in flight and no queue, most wait for something other
	// than a core. The few that compute hold up the rest for a time slice or two each, so
	// it takes a mean wait of timeSlices to keep the cores busy.
	waitingPerCore, timeSlices = 3, 20 * time.Millisecond
)

// steering holds latency a little above the baseline.
type steering struct {
	best float64 // follows the limit up, but not down
	// recent is the slowdown of the last few rounds, and recentRise their rise in log latency.
	recent, recentRise float64
	drift, jitter      float64
	raised             bool
	// roomy counts the rounds in a row with no queue, and sinceFailing those since calls
	// failed because of the load, if they ever did.
	roomy, sinceFailing int
	movedAt, length     time.Duration // of the last round
	probeAt             time.Duration
	confirmed           int // probes in a row that found the baseline unchanged
}

// A reading is the queue that a round's calls met.
type reading struct {
	admitted span
	// slowdown is their latency over the baseline, weighted by work, and error the
	// standard error of its log.
	slowdown, error float64
	// wait is the seconds that they waited, as the quickest routes show best, and
	// quick the baseline of those routes.
	wait, quick float64
	// failing is the share that failed because of the load.
	failing float64
	// quicker reports that some were quicker than any of the baseline's. That is the only
	// trace that a shorter path leaves, as the queue at once takes up the slack.
	quicker bool
}

// worst is the slowdown of the routes that feel the queue most.
func (q *reading) worst() float64 { return max(q.slowdown, 1+q.wait/q.quick) }

// aim is the slowdown to hold at the given limit.
func (b *bottleneck) aim(limit float64) float64 {
	queue := aimQueue + aimSmall/math.Sqrt(max(limit, 1))
	if b.raised {
		queue *= wary
	}
	if b.cpu != weir.CPUFree && b.work() > float64(waitingPerCore*b.cores) {
		queue = max(queue, min(float64(timeSlices)/float64(b.latency()), 1))
	}
	return 1 + queue + nestedQueue*sum(b.members, (*watched).nested)/float64(len(b.members))
}

// slowdown turns a rise in log latency into 1 plus the time waited, in mean baselines.
// On shared cores every call is stretched alike. In a pool every call waits alike, so
// the typical call's wait is less of a mean baseline if there are far slower ones.
func (s *signal) slowdown(rise float64) float64 {
	pool := min(float64(s.typical)/float64(s.mean), 1)
	return 1 + math.Expm1(rise)*(pool+(1-pool)*clamp(s.sharing.value, 0, 1))
}

// noteRound learns which of the two it is from the mean latency, which is right for
// both but far too noisy to steer by.
func (s *signal) noteRound() {
	rise := s.here.slower(&s.profile).Log
	if s == s.route.calls {
		s.route.rise.add(rise, s.here.n, keptCalls)
	}
	waited := math.Expm1(rise) * float64(s.typical) / float64(s.mean)
	if apart := math.Expm1(rise) - waited; apart > tolerance {
		seen := (float64(s.Mean-s.mean)/float64(s.mean) - waited) / apart
		s.sharing.weight = max(s.sharing.weight, recentMemory)
		s.sharing.add(clamp(seen, -2, 3), min(apart, 1)*min(s.here.n, recentMemory), shareMemory*recentMemory)
	}
}

// read sums up the round.
func (b *bottleneck) read() reading {
	q := reading{admitted: span{b.now, never}}
	var slowdown blend
	var precision, calls float64
	floor := min(b.work()/b.throughput(), unnoticed.Seconds())
	for s := range b.signals {
		n, mean := s.here.calls(), s.mean.Seconds()
		if s == s.route.calls && n > 0 {
			calls, q.failing = calls+n, q.failing+n*s.here.failing(&s.profile)
		}
		rise := s.here.slower(&s.profile)
		if rise.Error == unknown {
			continue
		}
		slower := s.slowdown(rise.Log)
		rise = compare.Rise{Log: slower, Error: (s.slowdown(rise.Log+tolerance)/slower - 1) / tolerance * rise.Error}
		q.admitted = span{min(q.admitted.from, s.from), max(q.admitted.to, s.admitted().to)}
		q.quicker = q.quicker || s.n > trustedCalls && s.here.below(s.low-1) >= firstCalls-1
		if s == s.route.gaps {
			slowdown.add(rise, n*s.route.cost().Seconds())
			continue
		}
		slowdown.add(rise, n*mean)
		weight := n / (max(mean, floor) * max(mean, floor))
		precision, q.wait, q.quick = precision+weight, q.wait+weight*mean*(slower-1), q.quick+weight*max(mean, floor)
	}
	q.slowdown, q.error, q.failing = max(slowdown.rise().Log, 0.1), slowdown.rise().Error, q.failing/max(calls, 1)
	if precision == 0 {
		q.quick, precision = 1, 1
	}
	q.wait, q.quick = q.wait/precision, q.quick/precision
	return q
}

// steer moves the limit after a round, unless more calls would tell more.
func (b *bottleneck) steer() {
	q, aim, rise := b.read(), b.aim(b.limit), b.rise()
	if q.error == unknown {
		q.slowdown, q.error = aim, roundError
	}
	off := math.Log(aim / q.worst())
	if b.noise()*q.error/rise.Error > roundError && math.Abs(off) < 3*q.error && b.now-b.start < standingFor*b.latency() ||
		b.now-b.movedAt < b.lag() && off > -slowRise {
		return
	}
	b.movedAt, b.length = b.now, b.now-b.movedAt
	b.recent, b.recentRise = b.recent+(min(q.worst(), aim*aim)-b.recent)/2.5, b.recentRise+(rise.Log-b.recentRise)/2.5
	b.best += max(b.load()-b.best, 0) / 4
	if b.roomy++; b.recent-1 > (aim-1)/3 || off < 0 || q.failing > 0 {
		b.roomy = 0
	}
	if q.failing > aimFailing {
		b.sinceFailing = 1
	} else if b.sinceFailing > 0 {
		b.sinceFailing++
	}
	if off < -slowRise {
		b.noteQueue(q.admitted)
	}

	switch {
	case b.limit <= max(squeezed*b.best, leastLimit) && (b.recent > aim*(1+sagOff) && off < -q.error || q.failing > aimFailing):
		b.startProbe(probe{queued: true})
		b.stepDown(step)
		return
	case q.quicker, q.slowdown*math.Exp(3*q.error) < 1:
		b.confirmed, b.probeAt = 0, min(b.probeAt, boundary(b.now, 4*b.lag()))
	}
	limit, cause := b.next(q, aim)

	if floorOn > 0 && off > -farRise-q.error { // or the rest of a fleet would take the room that it leaves
		limit = max(limit, min(b.limit, squeezed*b.best))
	}
	for s := range b.signals {
		if s.here.n > 0 {
			s.noteRound()
		}
		s.from = max(s.from, s.admitted().to)
	}
	b.start = b.now - b.ripe()
	b.setLimit(limit, cause)
}

// next returns the limit for the next round.
func (b *bottleneck) next(q reading, aim float64) (limit float64, cause weir.Cause) {
	// By Little's law, each call that waits too long is one too many in flight.
	excess := (q.wait - (aim-1)*q.quick) / (b.work()/b.throughput() + max(q.wait, 0))
	change := min(math.Log(aim/q.slowdown), math.Log(max(1-excess, 0.1)))
	if b.rule == nil {
		limit, cause = b.formula(q, aim, change)
	} else {
		round := Round{Limit: b.load(), Slowdown: max(aim/math.Exp(change), 1)}
		for s := range b.signals {
			round.Overloads += int(s.here.timedOut + s.here.failed)
		}
		if limit, cause = b.rule(round); math.IsNaN(limit) {
			limit = b.limit
		}
		limit = clamp(limit, 1, ceiling)
	}
	if !b.pressed() { // a limit that goes unused has no reason to grow
		limit = min(limit, b.limit)
	}
	if b.cpu != weir.CPUFree { // refusals take the same cores, so a short wait is better
		limit = max(limit, min(b.work(), firstCalls)+leastWaiting, b.throughput()*leastWait.Seconds()/2)
	} else if idle := b.idle(); idle > mostIdle && b.pressed() {
		limit, cause = max(limit, b.limit*(1+tolerance)), CauseRoom
	} else if idle > mostIdle/2 {
		limit = max(limit, b.limit)
	}
	return limit, cause
}

// idle is the share of the latest calls that found a backend of a worker or two with
// nothing to do. It is zero for a fleet's member with as small a share, whose calls
// are no quicker when it has no other in flight.
func (b *bottleneck) idle() float64 {
	s := b.members[0].calls
	if b.work() > firstCalls || len(b.members) > 1 {
		return 0
	}
	calls := span{b.heldAt, b.now - s.ripe()}.of(s.Recent)
	if !s.drains(calls) {
		return 0
	}
	alone, others := s.split(calls[max(len(calls)-rateCalls, 0):], 1)
	return alone.calls() / (alone.calls() + others.calls())
}

// formula is Auto's own rule. Change is the log of what would bring latency to the aim.
func (b *bottleneck) formula(q reading, aim, change float64) (float64, weir.Cause) {
	pace := func(rounds int) float64 { return min(firstPace*math.Pow(paceGrowth, float64(rounds)), mostPace) }
	off := math.Abs(math.Log(aim / q.worst()))
	b.drift, b.jitter = b.drift+(change-b.drift)/trackMem, b.jitter+(math.Abs(change)-b.jitter)/trackMem
	change *= max(leastGain, math.Abs(b.drift)/max(b.jitter, 1e-9)) * max(gain/(1+q.error*q.error/(roundError*roundError)), 1-(farSig*q.error+2*tolerance)/off)
	if b.roomy > 0 {
		change = max(change, pace(b.roomy))
	}
	if b.sinceFailing > 0 { // a backend that refuses calls gives no warning before it does
		change = min(change, pace(b.sinceFailing-3))
	}
	switch {
	case q.failing > aimFailing:
		return b.load() * math.Exp(min(change, -q.failing/4)), CauseOverload
	case change < 0:
		return b.load() * math.Exp(change), CauseLatency
	}
	return b.limit * math.Exp(change), CauseRoom
}
