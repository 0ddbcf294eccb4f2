package adaptive

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir/internal/latency"
)

const (
	defaultSamples = 20
	// A cohort fills for at least a baseline. If calls are scarce it makes do
	// with fewSamples after slowFill baselines.
	fewSamples, slowFill = 6, 12
	// A cohort is judged when all but one in stragglers have ended, or most have and
	// longestWait latencies have passed. One long poll must not stall control.
	stragglers, longestWait = 20, 8
	// The wait for a cohort that hangs doubles each time, up to mostHangs times, in
	// case its calls are only very slow.
	mostHangs = 6
	// The quickest call of each batch is noted, for a cohort's first batches.
	batch, batches = 4, 32
	// shortestWindow keeps the cost of control negligible for very fast calls.
	shortestWindow = 50 * time.Microsecond
)

// A cohort is the calls, with consecutive numbers, by which a window is judged.
// It fills, and then waits for its calls to end.
type cohort struct {
	filling     bool
	busy        bool // a call has found the cores short
	first       uint64
	size, ended int
	inFlight    int // summed over admissions
	peak        int

	samples, overloads int
	abandoned          int // overloads among other calls
	overtaken          int // successes among calls admitted later
	sum, logs, squares float64
	quickest           [batches]float64 // logs, or zero

	x, xx, xy float64 // sums of samples' company, its squares, and its products with the logs

	servedFor time.Duration // by all the window's successes
	began     totals
	sealed    time.Duration // when it stopped filling
}

func (c *cohort) join(s *slot) {
	if c.size == 0 {
		c.first = s.number
	}
	c.size++
	c.inFlight += s.inFlight
	c.peak = max(c.peak, s.inFlight)
}

func (c *cohort) has(number uint64) bool { return number-c.first < uint64(c.size) }

func (c *cohort) sample(number uint64, company int, took time.Duration, bucket latency.Bucket) {
	log := bucket.Log()
	if i := (number - c.first) / batch; i < batches && (c.quickest[i] == 0 || log < c.quickest[i]) {
		c.quickest[i] = log
	}
	c.samples++
	c.sum += float64(took)
	c.logs += log
	c.squares += log * log
	x := float64(company)
	c.x, c.xx, c.xy = c.x+x, c.xx+x*x, c.xy+x*log
}

// ripe stops the cohort filling once it has the size and has had the span of time,
// and reports whether it is ready to be judged. An empty one is ready if calls are
// being refused, so that a controller hears how a backlog drains.
func (c *cohort) ripe(now totals, size int, ctl *control) bool {
	span, usual := ctl.span, ctl.usual
	if age := now.at - c.began.at; c.filling {
		refusing := c.size == 0 && now.refused > c.began.refused
		if age >= span && (c.size >= size || refusing) || age >= slowFill*span && c.size >= fewSamples {
			c.filling, c.sealed = false, now.at
		}
		return c.complete()
	}
	waited, stuck := now.at-c.sealed, stuckFactor*usual
	if !c.hanging() {
		return waited > longestWait*max(usual, time.Duration(c.sum/float64(max(c.samples, 1))))
	}
	return c.overtaken >= fewSamples && waited > stuck || waited > max(stuck, coldOverdue<<ctl.hangs)
}

// hanging reports whether too few calls have ended for the ages of the rest to
// stand in for their latency.
func (c *cohort) hanging() bool { return c.size > 0 && 2*c.ended <= c.size }

func (c *cohort) complete() bool { return !c.filling && c.size-c.ended <= c.size/stragglers }

// quick is the mean log latency of each whole batch's quickest call.
func (c *cohort) quick() float64 {
	var mean average
	for _, log := range c.quickest[:min(max(c.size/batch, 1), batches)] {
		if log > 0 {
			mean.add(log, 1, batches)
		}
	}
	return mean.value
}

// window ends the cohort. A few calls still in f count at their age so far. Many
// are long polls if later calls have succeeded, and otherwise have hung.
func (c *cohort) window(f *flight, now totals) Window {
	left := c.size - c.ended
	if c.hanging() {
		if c.overtaken < fewSamples {
			c.overloads += left
		}
		left = 0
	}
	for s := f.Newest(); left > 0; s = s.link.Older() {
		if c.has(s.number) {
			c.sample(s.number, s.inFlight+f.active(), now.at-s.start, latency.BucketOf(now.at-s.start))
			left--
		}
	}
	w := Window{
		End: now.at, Length: now.at - c.began.at,
		Admitted: int(now.admitted - c.began.admitted),
		Rejected: int(now.refused - c.began.refused),
		Served:   int(now.served - c.began.served),
		InFlight: float64(c.inFlight) / float64(max(c.size, 1)), Peak: float64(c.peak), idle: now.idle - c.began.idle,
		busy: c.busy, Samples: c.samples, Overloads: c.overloads, abandoned: c.overloads + c.abandoned,
	}
	if n := float64(c.samples); n > 0 {
		w.Mean, w.Typical = max(time.Duration(c.sum/n), 1), time.Duration(math.Exp(c.logs/n))
		w.Spread = math.Sqrt(max(c.squares-c.logs*c.logs/n, 0) / max(n-1, 1))
		w.company, w.companySquared, w.companyByLog = c.x/n, c.xx/n, c.xy/n
		w.quick = cmp.Or(c.quick(), c.logs/n)
		w.servedMean = c.servedFor / time.Duration(max(w.Served, 1))
	}
	return w
}
