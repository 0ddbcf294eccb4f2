package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir"
)

const (
	// A cohort fills with cohortSize calls. If calls are scarce it makes do with
	// fewCalls after slowFill latencies.
	cohortSize, fewCalls, slowFill = 20, 6, 12
	// A cohort is judged when all but one in stragglers have ended, or most have and
	// longestWait latencies have passed. One long poll must not stall control.
	stragglers, longestWait = 20, 8
	// If most have not ended after hungAfter, or stuckFactor latencies if that is longer, they have hung.
	hungAfter = 10 * time.Second
	// shortestCohort keeps the cost of control negligible for very fast calls.
	shortestCohort = time.Millisecond
)

// A cohort is the calls, with consecutive numbers, that a [Window] sums up.
// It fills, and then waits for its calls to end.
type cohort struct {
	filling       bool
	first         uint64
	size, running int
	inFlight      int // summed over admissions
	peak          int
	starts        time.Duration // of the running calls, summed, from began

	samples, overloads int
	sum, logs, squares float64

	began  totals
	sealed time.Duration // when it stopped filling
}

// totals is a reading of the limiter's running totals.
type totals struct {
	at                         time.Duration
	admitted, rejected, served int
}

func (l *Limiter) totals() totals {
	t := totals{at: l.now, admitted: int(l.admitted)}
	for _, r := range l.routes {
		t.rejected, t.served = t.rejected+r.totals(l.now).rejected, t.served+r.Calls.Served
	}
	return t
}

func (l *Limiter) openCohort() { l.cohort = cohort{filling: true, began: l.totals()} }

func (c *cohort) join(s *slot, inFlight int) {
	if c.size == 0 {
		c.first = s.number
	}
	c.size, c.running = c.size+1, c.running+1
	c.inFlight, c.peak = c.inFlight+inFlight, max(c.peak, inFlight)
	c.starts += s.start - c.began.at
}

// end takes in any call's latency, and reports whether that has completed the cohort.
func (c *cohort) end(s *slot, o weir.Outcome, took time.Duration, log float64) bool {
	if s.number-c.first >= uint64(c.size) {
		return false
	}
	c.running--
	c.starts -= s.start - c.began.at
	switch o {
	case weir.Success:
		c.add(1, took, log)
	case weir.Overload:
		c.overloads++
	}
	return c.complete()
}

func (c *cohort) add(calls int, took time.Duration, log float64) {
	n := float64(calls)
	c.samples, c.sum, c.logs, c.squares = c.samples+calls, c.sum+n*float64(took), c.logs+n*log, c.squares+n*log*log
}

func (c *cohort) complete() bool { return !c.filling && c.running <= c.size/stragglers }

func (c *cohort) hanging() bool { return 2*c.running >= max(c.size, 1) }

// ripe stops the cohort filling once it has had the calls and the time, and reports
// whether it is ready to be judged. An empty one is ready if calls are being
// refused, so that a controller hears how a backlog drains.
func (c *cohort) ripe(now totals, usual time.Duration) bool {
	if age, span := now.at-c.began.at, max(usual, shortestCohort); c.filling {
		refusing := c.size == 0 && now.rejected > c.began.rejected
		if age >= span && (c.size >= cohortSize || refusing) || age >= slowFill*span && c.size >= fewCalls {
			c.filling, c.sealed = false, now.at
		}
		return c.complete()
	}
	if c.hanging() {
		return now.at-c.sealed > max(stuckFactor*usual, hungAfter)
	}
	return c.complete() || now.at-c.sealed > longestWait*max(usual, time.Duration(c.sum/float64(max(c.samples, 1))))
}

// window ends the cohort.
func (c *cohort) window(now totals) Window {
	if c.hanging() {
		c.overloads += c.running
	} else if c.running > 0 {
		age := max(now.at-c.began.at-c.starts/time.Duration(c.running), 1)
		c.add(c.running, age, math.Log(float64(age)))
	}
	w := Window{
		Length:   now.at - c.began.at,
		Admitted: now.admitted - c.began.admitted, Rejected: now.rejected - c.began.rejected, Served: now.served - c.began.served,
		InFlight: float64(c.inFlight) / float64(max(c.size, 1)), Peak: float64(c.peak),
		Samples: c.samples, Overloads: c.overloads,
	}
	if n := float64(c.samples); n > 0 {
		w.Mean, w.Typical = max(time.Duration(c.sum/n), 1), time.Duration(math.Exp(c.logs/n))
		w.Spread = math.Sqrt(max(c.squares-c.logs*c.logs/n, 0) / max(n-1, 1))
	}
	return w
}
