package capacity

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/weir/weir/internal/latency"
)

var (
	errNotRecovered = errors.New("the service has not recovered from the last step, so the test stops here")
	// exhausted matches the errors of a generator that is out of descriptors or ports.
	exhausted = regexp.MustCompile(`too many open files|assign requested address`)
)

// settling is the part of a step that is left out of its rates.
const settling = 0.25

// A plan is the load of one step.
type plan struct {
	rate   float64
	length time.Duration
	random bool // calls arrive as a Poisson process, not evenly
	serial bool // one at a time
	// backlog is the calls in flight at which it ends early, if not zero.
	backlog int
	// enough is the time after which it ends early, if not zero, given a few calls.
	enough time.Duration
}

// A pacer keeps to a plan's schedule, and notes how well it could.
type pacer struct {
	plan
	rng      *rand.Rand
	due      time.Duration
	answered atomic.Int64

	lags     latency.Sketch
	ended    time.Duration
	cutShort bool
}

// Rate implements [vegeta.Pacer].
func (p *pacer) Rate(time.Duration) float64 { return p.rate }

// Pace implements [vegeta.Pacer]. It is called as soon as a call has been sent.
func (p *pacer) Pace(elapsed time.Duration, sent uint64) (wait time.Duration, stop bool) {
	p.lags.Add(elapsed - p.due)
	gap := float64(time.Second) / p.rate
	switch {
	case sent == 0:
		gap = 0
	case p.random:
		gap *= p.rng.ExpFloat64()
	case p.serial: // it does not catch up after a slow call
		p.due = elapsed
	}
	p.due += time.Duration(gap)
	p.ended = max(elapsed, min(p.due, p.length))
	p.cutShort = p.backlog > 0 && int64(sent)-p.answered.Load() >= int64(p.backlog)
	return p.due - elapsed, p.cutShort || p.ended >= p.length || p.enough > 0 && elapsed >= p.enough && sent >= fewIdleCalls
}

// A tally counts calls by the time at which something happened to them.
type tally struct {
	times [1000]int32
	span  time.Duration
}

func (t *tally) add(at time.Duration) {
	if i := float64(at) / float64(t.span) * float64(len(t.times)); i >= 0 && i < float64(len(t.times)) {
		t.times[int(i)]++
	}
}

// rate is the calls a second from when the step had settled until end.
func (t *tally) rate(end time.Duration) float64 {
	slot := t.span.Seconds() / float64(len(t.times))
	last := min(max(int(end.Seconds()/slot), 1), len(t.times))
	counted, calls := t.times[int(settling*float64(last)):last], 0
	for _, n := range counted {
		calls += int(n)
	}
	return float64(calls) / (slot * float64(len(counted)))
}

// load carries out a plan, and waits for the last answer.
func (t *test) load(ctx context.Context, p plan) (Step, error) {
	workers := uint64(maxInFlight + 1)
	if p.serial {
		workers = 1
	}
	attacker := vegeta.NewAttacker(vegeta.Client(&http.Client{Transport: t.Transport, Timeout: t.Timeout}),
		vegeta.Redirects(vegeta.NoFollow), vegeta.MaxBody(0), vegeta.MaxWorkers(workers))
	pace := &pacer{plan: p, rng: rand.New(rand.NewPCG(uint64(len(t.Result.Steps)), 0))}
	s := Step{Rate: p.rate, latencies: new(latency.Sketch)}
	sent, served, began := tally{span: p.length}, tally{span: p.length}, time.Now()
	results := attacker.Attack(vegeta.NewStaticTargeter(t.target), pace, 0, "")
	for {
		select {
		case <-ctx.Done():
			attacker.Stop()
			go func() {
				for range results { // the calls under way end by their timeout
				}
			}()
			return s, errors.New("interrupted")
		case r, more := <-results:
			if !more {
				s.finish(pace, &sent, &served)
				return s, nil
			}
			pace.answered.Add(1)
			sent.add(r.Timestamp.Sub(began))
			if s.add(r) {
				served.add(r.End().Sub(began))
			}
		}
	}
}

// add counts a call, and reports whether it succeeded.
func (s *Step) add(r *vegeta.Result) bool {
	if s.Calls++; r.Error != "" {
		s.Failed++
		s.Error, s.unanswered = cmp.Or(s.Error, r.Error), s.unanswered || r.Code == 0
		s.behind = s.behind || r.Code == 0 && exhausted.MatchString(r.Error)
		return false
	}
	s.latencies.Add(r.Latency)
	s.logs.add(math.Log(float64(max(r.Latency, 1))))
	return true
}

func (s *Step) finish(p *pacer, sent, served *tally) {
	s.length, s.cutShort = p.ended, p.cutShort
	s.Sent, s.Goodput = sent.rate(p.ended), served.rate(p.ended)
	s.Failed /= float64(max(s.Calls, 1))
	s.Mean, s.P50, s.P90, s.P99 = s.latencies.Mean(), s.latencies.Quantile(0.5), s.latencies.Quantile(0.9), s.latencies.Quantile(0.99)
	s.behind = s.behind || !p.serial && p.lags.Quantile(0.5) > maxLag || p.cutShort && p.backlog == maxInFlight
}
