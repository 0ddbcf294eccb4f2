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
	wary               = 0.5
	// A quick route may wait as if it took unnoticed, where the others take that long.
	unnoticed = 25 * time.Millisecond
	// aimFailing is the share of calls that may fail because of the load.
	aimFailing = 0.03
	// A round lasts until it has this standard error, and one with it moves the limit halfway.
	roundError = 0.08
	gain       = 0.6
	farSigmas  = 3.0
	farOff     = 0.1
	roomyShare = 0.33
	recentGain = 0.4
	// With no queue the limit grows by at least firstPace in a round, and paceGrowth times faster in each.
	firstPace, paceGrowth = 0.03, 1.8
	// Cuts have not helped if latency is still high at squeezed times the last good limit.
	squeezed       = 0.6
	sagged         = 0.85
	dipFor         = 2
	fullFall       = 0.8
	quickCalls     = 3
	smallLimit     = 4
	smallPatience  = 24
	firstConfirmed = 1
	stepRounds     = 4
	mildFactor     = 4
	farRise        = 0.7
	fellSigmas     = 1.5
	routineJump    = 1.3
	raiseError     = 0.17
	demandSlack    = 0.1
	lowStep        = 0.55
	stillFull      = 0.8
	streamShare    = 0.125
	streamMost     = 4.0
	roundLag       = 0.9
	lower          = 0.05
	lowerSigmas    = 1.7
	// Routine probes come longestPeriod latencies apart. After the baseline has
	// changed they come sooner, and the time doubles periodSteps times.
	longestPeriod, periodSteps = 150, 2
	deepDip                    = 0.62
	deepUntil                  = 1
	mostJump                   = 3.0
	// leastWaiting calls keep a few cores over 90% busy at twice their capacity.
	leastWaiting               = 2.3
	waitingPerCore, timeSlices = 3, 20 * time.Millisecond
)

// steering holds latency a little above the baseline.
type steering struct {
	best  float64 // the limit of late, while latency was no higher than the aim
	roomy int     // rounds in a row with no queue

	failedAgo            int // rounds since calls failed because of the load, or zero
	probeAt              time.Duration
	raised, major        bool
	highFor              int
	rise                 float64
	movedAt, movedBefore time.Duration
	recent               float64
	confirmed            int // probes in a row that found the baseline unchanged
}

// A reading is the queue that the calls admitted in a span met.
type reading struct {
	span
	// slowdown is their latency over the baseline, weighted by work, and error the
	// standard error of its log.
	slowdown, error float64
	// wait is the seconds that they waited, as the quickest routes show best, and
	// quick the baseline of those routes.
	wait, quick float64
	// failing is the share that failed because of the load.
	failing float64
	quicker bool
}

// aim is the slowdown to hold at the given limit.
func (b *bottleneck) aim(limit float64) float64 {
	nested := b.sum((*watched).nested) / float64(len(b.members))
	queue := aimQueue + aimSmall/math.Sqrt(max(limit, 1))
	if b.cpu != weir.CPUFree && b.work() > float64(waitingPerCore*b.cores) {
		queue = max(queue, min(float64(timeSlices)/float64(b.latency()), 1))
	}
	if b.raised {
		queue *= wary
	}
	return 1 + queue + nestedQueue*nested
}

// read sums up the round.
func (b *bottleneck) read() reading {
	q := reading{span: span{math.MaxInt64, math.MinInt64}}
	var slowdown blend
	var precision, calls float64
	hold := b.work() / max(b.throughput(), 1e-9)
	for s := range b.signals {
		n := s.here.calls()
		if n == 0 {
			continue
		}
		rise, mean := s.here.slower(&s.baseline), s.mean.Seconds()
		if rise.Error == unknown {
			continue
		}
		rise = compare.Rise{Log: s.slowdown(rise.Log), Error: (s.slowdown(rise.Log+0.01) - s.slowdown(rise.Log)) / 0.01 * rise.Error / s.slowdown(rise.Log)}
		q.quicker = q.quicker || s.here.below(s.baseline.low-1) >= quickCalls && s.baseline.n > trustedCalls
		q.from, q.to = min(q.from, s.from), max(q.to, b.now-s.ripe())
		if s == s.route.gaps {
			slowdown.add(rise, n*s.route.cost().Seconds())
			continue
		}
		slowdown.add(rise, n*mean)
		floor := max(min(hold, unnoticed.Seconds()), min(streamShare*hold, streamMost*mean))
		weight := n / math.Pow(max(mean, floor), 2)
		precision, q.wait, q.quick = precision+weight, q.wait+weight*mean*(rise.Log-1), q.quick+weight*max(mean, floor)
		calls, q.failing = calls+n, q.failing+n*s.here.failing(&s.baseline)
	}
	q.slowdown, q.error = max(slowdown.rise().Log, 0.1), slowdown.rise().Error
	if calls > 0 {
		q.wait, q.quick, q.failing = q.wait/precision, q.quick/precision, q.failing/calls
	}
	return q
}

// worst is the slowdown of the routes that feel the queue most.
func (q *reading) worst() float64 { return max(q.slowdown, 1+q.wait/max(q.quick, 1e-9)) }

// steer moves the limit after a round.
func (b *bottleneck) steer() {
	q, aim := b.read(), b.aim(b.limit)
	off := math.Log(aim / q.worst())
	if b.noise()*q.error/b.against(func(s *signal) *profile { return &s.baseline }).Error > roundError && math.Abs(off) < 3*q.error && b.now-b.start < fitsFor*b.latency() {
		return
	}
	if b.now-b.movedAt < scale(b.lag(), roundLag) && off > -slowRise {
		return
	}
	b.movedBefore, b.movedAt = b.movedAt, b.now
	if b.highFor++; off > -q.error {
		b.highFor = 0
	}
	b.rise += (b.against(baselineOf).Log - b.rise) * recentGain
	if off < -slowRise {
		b.noteQueue(q.span)
	}
	b.recent += (min(q.worst(), aim*aim) - b.recent) * recentGain
	if b.roomy++; b.recent-1 > (aim-1)*roomyShare || off < 0 || q.failing > 0 {
		b.roomy = 0
	}
	b.best += max(b.load()-b.best, 0) / 4
	if q.failing > aimFailing {
		b.failedAgo = 1
	} else if b.failedAgo > 0 {
		b.failedAgo++
	}

	limit, cause := b.next(q, aim)
	switch {
	case b.limit <= max(squeezed*b.best, leastLimit) && off < -slowRise-q.error && (!b.raised && b.highFor <= stepRounds || off < -farRise):
		b.dip(step, false)
		return
	case limit < squeezed*b.best && (off >= -slowRise-q.error || b.limit <= squeezed*b.best):
		limit = max(limit, min(b.limit, squeezed*b.best))
	case q.slowdown*math.Exp(3*q.error) < 1 || q.quicker:
		b.confirmed, b.probeAt = 0, min(b.probeAt, boundary(b.now, 4*b.lag()))
	}
	for _, r := range b.members {
		for s := range b.allSignals(r) {
			if s.known() && s.here.n > 0 {
				rise := s.here.slower(&s.baseline).Log
				s.noteSharing(rise, s.here.n)
				if s == r.calls {
					r.rise.add(rise, s.here.n)
					r.rise.weight = min(r.rise.weight, riseCalls)
				}
			}
			s.from = max(s.from, b.now-s.ripe())
		}
	}
	b.start = b.now - b.byLoad(func(r *watched) time.Duration { return r.calls.ripe() })
	b.setLimit(limit, cause)
}

// next returns the limit for the next round.
func (b *bottleneck) next(q reading, aim float64) (float64, weir.Cause) {
	limit, cause := b.limit, CauseRoom
	// By Little's law, each call that waits too long is one too many in flight.
	excess := (q.wait - (aim-1)*q.quick) / (b.work()/max(b.throughput(), 1e-9) + max(q.wait, 0))
	change := min(math.Log(aim/q.slowdown), math.Log(max(1-excess, 0.1)))
	if b.rule != nil {
		round := Round{Limit: b.load(), Slowdown: max(aim/math.Exp(change), 1)}
		for s := range b.signals {
			round.Overloads += int(s.here.timedOut + s.here.failed)
		}
		limit, cause = b.rule(round)
		if math.IsNaN(limit) {
			limit = b.limit
		}
		limit = max(limit, 1)
	} else {
		// A noisy round moves the limit less, unless it is far off.
		change *= max(gain/(1+math.Pow(q.error/roundError, 2)), 1-(farSigmas*q.error+farOff)/math.Abs(math.Log(aim/q.worst())))
		if b.roomy > 0 {
			change = max(change, min(firstPace*math.Pow(paceGrowth, float64(b.roomy)), math.Ln2))
		}
		if b.failedAgo > 0 {
			change = min(change, firstPace/paceGrowth*math.Pow(paceGrowth, float64(b.failedAgo-2)))
		}
		if q.failing > aimFailing {
			change, cause = min(change, -q.failing/4), CauseOverload
		} else if change < 0 {
			cause = CauseLatency
		}
		if change < 0 {
			limit = b.load()
		}
		limit *= math.Exp(change)
	}
	if admitted := b.admitted() - b.admittedBefore; b.pressed() { // it need not grow beyond what is asked for
		limit = min(limit, b.limit*(1+demandSlack+(b.rejected()-b.rejectedBefore)/max(admitted, 1)))
	} else {
		limit = min(limit, b.limit)
	}
	if b.cpu != weir.CPUFree { // refusals take the same cores, so a short wait is better
		limit = max(limit, min(b.work(), 4)+leastWaiting, b.throughput()*leastWait.Seconds()/2)
	}
	return limit, cause
}
