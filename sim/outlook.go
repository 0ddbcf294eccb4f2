package sim

import (
	"math"
	"slices"
)

// An outlook is what one call of a route can expect.
type outlook struct {
	idle     spread  // its latency when it meets no queue
	succeeds float64 // the chance that it meets no error
	needs    []need
}

// A need is the mean time for which a call has a worker of a resource.
type need struct {
	resource *resource
	time     float64
}

func (o *outlook) need(r *resource, time float64) {
	if i := slices.IndexFunc(o.needs, func(n need) bool { return n.resource == r }); i >= 0 {
		o.needs[i].time += time
	} else if r.bounded() || r.Stalled {
		o.needs = append(o.needs, need{r, time})
	}
}

// foresee brings a route's outlook up to date.
func (e *engine) foresee(r *route) *outlook {
	o := &r.outlook
	if r.reckoned == e.reckonings {
		return o
	}
	r.reckoned, *o = e.reckonings, outlook{succeeds: 1, needs: o.needs[:0]}
	for i := len(r.steps) - 1; i >= 0; i-- { // from the last, as a held worker waits for those after it
		s := &r.steps[i]
		var takes spread
		if s.callee != nil {
			callee := e.foresee(s.callee)
			takes = callee.idle.repeated(s.Times, s.AtOnce)
			o.succeeds *= math.Pow(callee.succeeds, float64(s.Times))
			for _, n := range callee.needs {
				o.need(n.resource, n.time*float64(s.Times))
			}
		} else {
			work, lead, by := moments(s.Service), moments(s.Stream.Lead), s.resource.stretch
			takes = spread{math.Round((work.mean + lead.mean) * by), (work.variance + lead.variance) * by * by}
			o.succeeds *= 1 - s.resource.ErrorShare
			if o.need(s.resource, takes.mean); s.Hold && takes.mean > 0 {
				o.need(s.resource, o.idle.mean)
			}
			takes.mean += float64(s.network)
		}
		o.idle = spread{o.idle.mean + takes.mean, o.idle.variance + takes.variance}
	}
	return o
}

// repeated is the time that n such calls take. At once, that is the longest of
// them, by Blom's estimate for a normal distribution.
func (s spread) repeated(n int, atOnce bool) spread {
	times := float64(n)
	if !atOnce {
		return spread{s.mean * times, s.variance * times}
	}
	longest := s.mean + math.Sqrt(2*s.variance)*math.Erfinv(2*(times-0.375)/(times+0.25)-1)
	return spread{min(longest, s.mean*times), s.variance}
}
