package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir"
)

const (
	// The slowdown to aim for is a queue just long enough that no worker idles. A
	// small limit needs a longer one, which also evens out the members of a fleet.
	aimQueue, aimSmall = 0.12, 0.5
	// A quick route may wait as if it took unnoticed, where the others take that long.
	unnoticed = 15 * time.Millisecond
	// aimFailing is the share of calls that may fail because of the load.
	aimFailing = 0.03
	// A round lasts until it has a standard error of roundError. It then moves the limit by
	// half of gain times what the formula says, or all of that if it is far off.
	roundError, gain = 0.08, 0.6
	// With no queue the limit grows by at least firstPace in a round, and paceGrowth times faster in each.
	firstPace, paceGrowth = 0.03, 1.8
	// A baseline that a member raised alone may hold the rest of a fleet's queue. Until they
	// have checked it together, only warily times the usual queue is allowed on top of it.
	warily = 0.35
	// Cuts have not helped if latency is still high at squeezed times the best limit.
	squeezed = 0.65

	// A backend of up to fewWorkers idles even behind a queue as long as the aim.
	fewWorkers = 4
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
	// roomy counts the rounds in a row with no queue, and sinceFailing those since calls
	// failed because of the load, if they ever did.
	roomy, sinceFailing float64
	// searching reports that the capacity is unknown, and no queue has shown yet.
	searching       bool
	movedAt, length time.Duration // of the last round

	probeAt   time.Duration
	confirmed int  // probes in a row that found the baseline unchanged
	raised    bool // see warily
}

// aim is the slowdown to hold at the given limit.
func (b *bottleneck) aim(limit float64) float64 {
	queue := aimQueue + aimSmall/math.Sqrt(max(limit, 1))
	if b.raised {
		queue *= warily
	}
	if b.cpu != weir.CPUFree && b.work() > float64(waitingPerCore*b.cores) {
		queue = max(queue, min(float64(timeSlices)/float64(b.latency()), 1))
	}
	return 1 + queue + nestedQueue*sum(b.members, (*watched).nested)/float64(len(b.members))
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
	b.knownWork += max(b.work()-b.knownWork, 0) * b.weight() / 4
	if b.roomy += b.weight(); b.recent-1 > (aim-1)/3 || off < 0 || q.failing > 0 {
		b.roomy, b.searching = 0, false
	}
	if q.failing > aimFailing {
		b.sinceFailing = 1
	} else if b.sinceFailing > 0 {
		b.sinceFailing++
	}
	if off < -slowRise {
		b.noteQueue(q.admitted)
	}

	high := b.high(aim)
	switch {
	case b.pressed() && b.takeRival(q):
		return
	case b.limit <= max(squeezed*b.best, leastLimit) && (min(math.Exp(b.recentRise), q.worst()) > high && off < -q.error || q.failing > aimFailing):
		b.startProbe(probe{kind: ofRelapse, queued: true})
		b.stepBy(step)
		return
	case q.quicker, q.slowdown*math.Exp(3*q.error) < 1:
		b.confirmed = 0
		fallthrough
	case b.stifled():
		b.probeAt = min(b.probeAt, boundary(b.now, 4*b.lag()))
	}
	limit, cause := b.next(q, aim)
	if q.worst() < high { // or it would sink for ever, and the rest of a fleet take the room that it leaves
		floor := squeezed * b.best
		if b.rule == nil { // some of a fleet may have to make up for members that have not cut
			floor *= squeezed
		}
		limit = max(limit, min(b.limit, floor))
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

// high is the slowdown at which cuts have plainly not helped. It allows for a fleet's
// member being squeezed by its peers, and for a rule that swings far by design.
func (b *bottleneck) high(aim float64) float64 {
	switch {
	case b.rule != nil:
		return 2 * aim
	case b.proven:
		return aim * (1 + 2*tolerance)
	}
	return aim * (1 + provenFall)
}

// weight is how much of a full round the last one was. A queue comes and goes with the
// calls that do most of the work, so a round that is short beside those says little.
func (b *bottleneck) weight() float64 {
	if b.searching {
		return 1
	}
	long := sum(b.members, func(r *watched) float64 { return r.work() * float64(r.cost()) * r.calls.skew.or(1) }) / b.work()
	return min(float64(b.length)/(2*long), 1)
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
		if limit = clamp(limit, 1, ceiling); b.searching {
			limit = max(limit, b.limit*math.Exp(pace(b.roomy)))
		}
	}
	if b.unused() {
		limit = b.limit
	} else if !b.pressed() { // a limit that is not reached has no reason to grow
		limit = min(limit, b.limit)
	}
	if b.cpu != weir.CPUFree { // refusals take the same cores, so a short wait is better
		limit = max(limit, min(b.work(), fewWorkers)+leastWaiting, b.throughput()*leastWait.Seconds()/2)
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
	if b.work() > fewWorkers || len(b.members) > 1 {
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
	off := math.Abs(math.Log(aim / q.worst()))
	change *= max(gain/(1+q.error*q.error/(roundError*roundError)), 1-(3*q.error+2*tolerance)/off)
	if b.roomy > 0 {
		change = max(change, pace(b.roomy))
	}
	if b.sinceFailing > 0 { // a backend that refuses calls gives no warning before it does
		change = min(change, pace(b.sinceFailing-3))
	}
	switch change *= b.weight(); {
	case q.failing > aimFailing:
		return b.load() * math.Exp(min(change, -q.failing/4)), CauseOverload
	case change < 0: // one bad round is no reason to go far below the work that has been getting done
		return max(b.load()*max(math.Exp(change), step*step), min(firstCut*b.load(), b.work())), CauseLatency
	}
	return b.limit * math.Exp(change), CauseRoom
}

// search has the limit grow quickly until a queue shows.
func (b *bottleneck) search() { b.searching, b.roomy, b.recent = true, 2, 1 }

// pace is the log of the least that the limit grows by after so many rounds with no queue.
func pace(rounds float64) float64 { return min(firstPace*math.Pow(paceGrowth, rounds), math.Ln2) }
