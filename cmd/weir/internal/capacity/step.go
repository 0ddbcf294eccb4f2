package capacity

import (
	"context"
	"math"
	"time"

	"github.com/weir/weir/internal/latency"
)

const (
	// A step lasts at least stepLatencies idle latencies, so that it settles, and up to
	// longestStep times Config.Step to get stepCalls, which measure a rate to about 3%.
	stepLatencies, stepCalls, longestStep = 20, 250, 4
	// A step ends early once its backlog is maxBacklog of its arrivals, which spares the service.
	maxBacklog = 300 * time.Millisecond
	// maxInFlight keeps within the ports and file descriptors that machines have.
	maxInFlight = 20_000
	// maxLag is how late the median call may be sent. Timers alone cost a millisecond.
	maxLag = 5 * time.Millisecond
	// At the safe level the P90 is within slowdown times the idle one and jitter, and at
	// most extraFailures more calls fail.
	slowdown, jitter, extraFailures = 2, 2 * time.Millisecond, 0.01
	// maxSettles bounds the wait for a service to work off abandoned calls.
	maxSettles = 10
)

// A Verdict is what a step showed.
type Verdict string

// The verdicts, in the order of the search.
const (
	Idle      Verdict = "idle"
	KeptUp    Verdict = "kept up"
	Saturated Verdict = "saturated"
	Behind    Verdict = "generator behind"
	Quick     Verdict = "safe"
	Slow      Verdict = "not safe"
)

// A Step is one load, and how the service took it.
type Step struct {
	// Rate was aimed for. Sent and Goodput were measured once the step had settled.
	Rate, Sent, Goodput float64
	Calls               int
	// Failed is the share that got no answer, or a status of 400 or more.
	Failed float64
	// Error is that of the first call that failed.
	Error string
	// These are of the calls that succeeded.
	Mean, P50, P90, P99 time.Duration
	Verdict             Verdict

	length     time.Duration // for which calls were sent
	latencies  *latency.Sketch
	logs       moments
	behind     bool // the generator was
	cutShort   bool // by its backlog
	unanswered bool // some calls were abandoned
}

// moments are the sums that give a standard deviation.
type moments struct{ n, sum, squares float64 }

func (m *moments) add(x float64)   { m.merge(moments{1, x, x * x}) }
func (m *moments) merge(o moments) { m.n, m.sum, m.squares = m.n+o.n, m.sum+o.sum, m.squares+o.squares }

func (m moments) deviation() float64 {
	return math.Sqrt(max(m.squares-m.sum*m.sum/m.n, 0) / max(m.n-1, 1))
}

func (t *test) plan(rate float64, random bool) plan {
	idle, _ := t.Result.unloaded()
	length := min(time.Duration(stepCalls/rate*float64(time.Second)), longestStep*t.Step)
	p := plan{rate: rate, random: random, length: max(t.Step, stepLatencies*idle.Mean(), length)}
	p.backlog = min(int(rate*(3*idle.Mean()+maxBacklog).Seconds())+stepLatencies, maxInFlight)
	return p
}

// hold keeps up one load and judges it.
func (t *test) hold(ctx context.Context, p plan) (Step, error) {
	idle, _ := t.Result.unloaded()
	s, err := t.load(ctx, p)
	if err != nil {
		return s, err
	}
	share := t.Result.successShare()
	chance := 2 * math.Sqrt(share*(1-share)/float64(max(s.Calls, 1)))
	switch quick := s.P90 <= slowdown*idle.Quantile(0.9)+jitter && s.Failed <= 1-share+chance+extraFailures; {
	case s.behind:
		s.Verdict = Behind
	case p.random && quick && !s.cutShort:
		s.Verdict = Quick
	case p.random:
		s.Verdict = Slow
	case s.cutShort || s.Goodput < keptUp*(share-chance)*s.Sent:
		s.Verdict = Saturated
	default:
		s.Verdict = KeptUp
	}
	t.record(s)
	if s.unanswered {
		err = t.settle(ctx, idle.Quantile(0.99))
	}
	return s, err
}

// settle waits until a lone call is quick again.
func (t *test) settle(ctx context.Context, usual time.Duration) error {
	for range maxSettles {
		s, err := t.load(ctx, plan{rate: min(t.MaxRate, fewIdleCalls/t.Step.Seconds()), length: t.Step / 2, serial: true})
		if err != nil || s.Failed < 0.5 && s.P50 <= slowdown*usual+jitter {
			return err
		}
	}
	return errNotRecovered
}

// unloaded pools the latencies of the idle step, and of those after it in which
// calls were no slower.
func (r *Result) unloaded() (all *latency.Sketch, logs moments) {
	all = new(latency.Sketch)
	for i, s := range r.Steps {
		if i > 0 && (s.Verdict != KeptUp || s.logs.sum/s.logs.n > logs.sum/logs.n+0.02+2*logs.deviation()/math.Sqrt(logs.n)) {
			break
		}
		all.Merge(s.latencies)
		logs.merge(s.logs)
	}
	return all, logs
}
