package sim

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// rampStep is how far a ramp moves the rate before fair shares are worked out again.
const rampStep = 0.01

// traffic is where the run has got to in the scenario's phases.
type traffic struct {
	played      int // phases begun
	phase       *Phase
	began, ends time.Duration
	bursts      wander
	variesAt    time.Duration
	arrivesAt   time.Duration
	callers     int
	stopped     bool // calls have stopped arriving

	sources []source
	upTo    []float64 // the sum of the shares of each source and those before it
	claims  []*claim

	// As of the last reckoning:
	reckonings     int
	reckonedRate   float64
	credited       time.Duration
	capacity, knee float64
}

type source struct {
	*Source
	counter *counter
	claim   *claim
}

// nextPhase starts the next phase, if there is one.
func (e *engine) nextPhase() {
	if e.played == len(e.Phases)*max(e.Repeat, 1) {
		e.stop()
		return
	}
	e.creditCallers()
	p := &e.Phases[e.played%len(e.Phases)]
	e.played++
	e.phase, e.began, e.ends = p, e.now, e.now+p.Length
	if e.apply(p); e.read != nil {
		e.startRecorded()
		return
	}
	e.listSources()
	e.reckon()
	e.phases = append(e.phases, PhaseResult{p.Name, e.began, e.ends})
	for ; e.callers < p.Callers; e.callers++ {
		e.after(e.think(), &e.newCall().root, (*engine).callAgain)
	}
	e.scheduleArrival()
}

// stop ends the arrivals. The service stays as it is until the calls under way have ended.
func (e *engine) stop() {
	e.creditCallers()
	e.phase, e.length, e.stopped = &Phase{}, e.now, true
	e.arrivesAt, e.ends, e.variesAt = never, never, never
	if e.series.due != never {
		e.series.due = e.now
	}
}

func (e *engine) listSources() {
	for _, c := range e.claims {
		c.route.account.claim = nil
	}
	e.sources, e.upTo, e.claims = e.sources[:0], e.upTo[:0], e.claims[:0]
	claimOf := func(r *route) *claim {
		if r.account.claim == nil {
			r.account.claim = &claim{route: r}
			e.claims = append(e.claims, r.account.claim)
		}
		return r.account.claim
	}
	var total float64
	for i := range e.phase.Sources {
		s := source{Source: &e.phase.Sources[i]}
		if s.claim = claimOf(e.byName[s.Route]); s.Name != "" || s.Route == "" {
			s.counter = e.source(s.Name)
		}
		s.claim.share += s.Share
		total += s.Share
		e.sources, e.upTo = append(e.sources, s), append(e.upTo, total)
	}
	for _, c := range e.claims {
		c.share /= total
	}
	if len(e.claims) == 0 {
		claimOf(e.routes[0]).share = 1
	}
}

// rate is the present rate of arrivals, and peakRate the highest to which it may ramp.
func (e *engine) rate() float64 {
	p := e.phase
	if p.RampTo == 0 {
		return p.Rate * e.bursts.factor
	}
	return (p.Rate + (p.RampTo-p.Rate)*float64(e.now-e.began)/float64(p.Length)) * e.bursts.factor
}

func (e *engine) peakRate() float64 { return max(e.phase.Rate, e.phase.RampTo) * e.bursts.factor }

// scheduleArrival draws arrivals at the peak rate, which arrive thins down to a ramp.
func (e *engine) scheduleArrival() {
	gap := e.rng.ExpFloat64() / e.peakRate() * float64(time.Second)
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
	if e.phase.RampTo != 0 {
		if e.rng.Float64()*e.peakRate() > rate {
			return
		}
		if math.Abs(rate-e.reckonedRate) > rampStep*rate {
			e.reckon()
		}
	}
	c := e.newCall()
	if claim := e.drawUser(c); !c.doomed {
		entitled := 1.0
		if asks := rate * claim.share * claim.route.succeeds; asks > claim.ceiling && (claim.bottleneck != nil || len(e.claims) == 1) {
			entitled = claim.ceiling / asks
		}
		c.account.ideal += entitled
	}
	e.begin(&c.root)
}

// drawUser settles a call and who makes it. A source is needed first only if it
// decides the route.
func (e *engine) drawUser(c *call) *claim {
	var s *source
	claim := e.claims[0]
	if len(e.claims) > 1 {
		s = e.drawSource()
		claim = s.claim
	}
	if e.draw(c, claim.route); len(e.sources) == 0 {
		return claim
	}
	if s == nil {
		s = e.drawSource()
	}
	tenant := s.Tenant
	if s.Tenants > 0 {
		tenant += strconv.Itoa(e.rng.IntN(s.Tenants))
	}
	c.source, c.request.Key, c.request.Tenant, c.request.Priority = s.counter, tenant, tenant, s.Priority
	return claim
}

func (e *engine) drawSource() *source {
	last := len(e.sources) - 1
	if last == 0 {
		return &e.sources[0]
	}
	i, _ := slices.BinarySearch(e.upTo[:last], e.rng.Float64()*e.upTo[last])
	return &e.sources[i]
}

func (e *engine) think() time.Duration {
	return time.Duration(float64(e.phase.Think) * e.rng.ExpFloat64())
}

// callAgain makes a closed-loop caller's next call, if the phase still has a place for it.
func (e *engine) callAgain(root *visit) {
	if e.callers > e.phase.Callers {
		e.callers--
		e.spare = append(e.spare, root.call)
		return
	}
	e.drawUser(root.call)
	root.call.repeats = true
	e.begin(root)
}
