package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
	"github.com/weir/weir/internal/latency"
)

const (
	// A profile has a bin for each quarter of an octave, from 1 µs to an hour.
	profileBins = 130
	binWidth    = math.Ln2 / 4
	// A call that has yet to end is taken to need unfinishedBins more.
	unfinishedBins = 2

	// Less than faded of a call is left out of a bin at either end.
	faded = 0.01
	// unknown is the error of a rise that nothing is known of.
	unknown = 100
	// One more call in a hundred that fails is as bad as failureWeight percent more latency.
	failureWeight = 4
)

// A profile sums up how a set of calls fared.
type profile struct {
	// ended holds the calls that were served. Those that are still running, or timed
	// out, take at least as long as the bin that holds them in unfinished.
	ended, unfinished [profileBins]float32
	low, high         int // the bins in use
	// n counts the calls in the bins. Quick failures are counted apart.
	n, served, timedOut, failed float64
	// load is the sum over its calls of the log of the number in flight.
	load float64
}

// A span is a stretch of time in which calls were admitted.
type span struct{ from, to time.Duration }

func (s span) of(calls []Call) []Call {
	calls = calls[:before(calls, s.to)]
	return calls[before(calls, s.from):]
}

// before counts the calls that started before t, which is nearly always a recent time.
func before(calls []Call, t time.Duration) int {
	n := len(calls)
	for stride := 1; n > 0 && calls[n-1].Start >= t; {
		if stride <= n && calls[n-stride].Start >= t {
			n, stride = n-stride, 2*stride
		} else {
			stride = max(stride/2, 1)
		}
	}
	return n
}

var firstLog = latency.Bucket(0).Log()

func (p *profile) reset() {
	if p.low < p.high {
		clear(p.ended[p.low:p.high])
		clear(p.unfinished[p.low:p.high])
	}
	p.low, p.high = profileBins, 0
	p.n, p.served, p.timedOut, p.failed, p.load = 0, 0, 0, 0, 0
}

// fill makes p the profile of calls as they stand now. One that met overload promptly
// says nothing about latency.
func (p *profile) fill(calls []Call, now time.Duration, prompt func() time.Duration) *profile {
	return p.fillWithin(calls, now, prompt, -1, math.Inf(1))
}

// fillWithin is fill for the calls that found over low in flight, and at most high.
func (p *profile) fillWithin(calls []Call, now time.Duration, prompt func() time.Duration, low, high float64) *profile {
	p.reset()
	var quick time.Duration
	load := 1.0
	for _, c := range calls {
		if n := float64(c.InFlight); n <= low || n > high {
			continue
		}
		if c.Outcome == weir.Overload && quick == 0 {
			quick = prompt()
		}
		if p.add(c, now, quick) {
			load *= float64(max(c.InFlight, 1))
		}
		if load > 1e200 { // one logarithm serves many calls
			p.load, load = p.load+math.Log(load), 1
		}
	}
	p.load += math.Log(load)
	return p
}

// add reports whether c counts.
func (p *profile) add(c Call, now, quick time.Duration) bool {
	took, bins := c.Took, &p.unfinished
	switch {
	case took == 0:
		took = now - c.Start
	case c.Outcome == weir.Success:
		p.served, bins = p.served+1, &p.ended
	case c.Outcome != weir.Overload:
		return false
	case took > quick:
		p.timedOut++
	default:
		p.failed, bins = p.failed+1, nil
	}
	if bins != nil {
		at := (latency.BucketOf(took).Log() - firstLog) / binWidth
		i := int(at)
		bins[i] += float32(float64(i+1) - at) // shared between two bins, so that no precision is lost
		bins[i+1] += float32(at - float64(i))
		p.low, p.high, p.n = min(p.low, i), max(p.high, i+2), p.n+1
	}
	return true
}

func (p *profile) calls() float64 { return p.n + p.failed }

// merge adds o's calls to p's, which are first thinned to at most keep.
func (p *profile) merge(o *profile, keep float64) {
	share := min(keep/max(p.calls(), 1), 1)
	p.low, p.high = min(p.low, o.low), max(p.high, o.high)
	for i := p.low; i < p.high; i++ {
		p.ended[i] = p.ended[i]*float32(share) + o.ended[i]
		p.unfinished[i] = p.unfinished[i]*float32(share) + o.unfinished[i]
	}
	for ; p.low < p.high && p.ended[p.low]+p.unfinished[p.low] < faded; p.low++ {
		p.ended[p.low], p.unfinished[p.low] = 0, 0
	}
	for ; p.low < p.high && p.ended[p.high-1]+p.unfinished[p.high-1] < faded; p.high-- {
		p.ended[p.high-1], p.unfinished[p.high-1] = 0, 0
	}
	p.n, p.failed, p.load = p.n*share+o.n, p.failed*share+o.failed, p.load*share+o.load
	p.served, p.timedOut = p.served*share+o.served, p.timedOut*share+o.timedOut
}

// quantile returns the place in bins, which hold total, that has the share q below it.
func quantile(bins []float32, total, q float64) float64 {
	left := q * total
	for i, n := range bins {
		if left -= float64(n); left < 0 {
			return float64(i) + 0.5 + left/float64(n)
		}
	}
	return float64(len(bins)) - 0.5
}

// median is the median latency of the calls that were served or, if few were, the
// least that the median of all can be.
func (p *profile) median() time.Duration {
	if p.n == 0 {
		return 0
	}
	bins, total := p.ended, p.served
	if p.served*endedShare < p.n {
		for i := p.low; i < p.high; i++ {
			bins[i] += p.unfinished[i]
		}
		total = p.n
	}
	return time.Duration(math.Exp(firstLog + binWidth*p.place(&bins, total)))
}

// longest is the latency that one in a hundred of the calls that were served went beyond.
func (p *profile) longest() time.Duration {
	return time.Duration(math.Exp(firstLog + binWidth*(float64(p.low)+quantile(p.ended[p.low:p.high], p.served, 0.99))))
}

// unharmed reports whether those of p's calls that were served were as quick as o's, give or
// take a rise in log latency, and no more failed. Whatever holds up the rest is then no queue.
func (p *profile) unharmed(o *profile, rise float64) bool {
	if p.served < max(roundCalls, p.n/(1.5*endedShare)) || o.served == 0 || p.failing(o) > 0 {
		return false
	}
	return p.place(&p.ended, p.served/2)-o.place(&o.ended, o.served/2) < 1+rise/binWidth
}

// place returns the bin, and the fraction of it, that has half of total below it.
func (p *profile) place(bins *[profileBins]float32, total float64) float64 {
	return float64(p.low) + quantile(bins[p.low:p.high], total, 0.5)
}

// below counts the calls that were served in the bins before the given one.
func (p *profile) below(bin int) (n float64) {
	for i := p.low; i < bin; i++ {
		n += float64(p.ended[i])
	}
	return n
}

// meanLoad is the mean log of the number in flight.
func (p *profile) meanLoad() float64 { return p.load / max(p.calls(), 1) }

// slower returns how much slower p's calls were than o's: the median, over all pairs
// of one call from each, of the difference in log latency. A heavy tail or a mix of
// quick and slow calls hardly disturbs that. A call that is still running counts
// against those that it has already outlasted, so nothing need wait for it.
func (p *profile) slower(o *profile) compare.Rise {
	const middle = profileBins + unfinishedBins
	var pairs [2 * middle]float32
	var known float32
	for i := p.low; i < p.high; i++ {
		if p.ended[i]+p.unfinished[i] == 0 {
			continue
		}
		for j := o.low; j < o.high; j++ {
			both, outlasted, further := p.ended[i]*o.ended[j], float32(0), 0
			if i > j {
				outlasted, further = p.unfinished[i]*o.ended[j], unfinishedBins
			} else if i < j {
				outlasted, further = p.ended[i]*o.unfinished[j], -unfinishedBins
			}
			pairs[middle+i-j] += both
			pairs[middle+i-j+further] += outlasted
			known += both + outlasted
		}
	}
	if known == 0 {
		return compare.Rise{Error: unknown}
	}
	from := p.low - o.high + 1 - unfinishedBins
	at := func(q float64) float64 {
		return binWidth * (float64(from) + quantile(pairs[middle+from:middle+p.high-o.low+unfinishedBins], float64(known), q))
	}
	// This is the standard error of the share of pairs on either side, as in Gehan's test.
	unfinished := 1 - (p.served+o.served)/(p.n+o.n)
	spread := math.Sqrt((1/p.n+1/o.n)*(1-unfinished*unfinished*unfinished)/12) * p.n * o.n / float64(known)
	reach := min(compare.Sigmas*spread, 0.49)
	median, low, high := at(0.5), at(0.5-reach), at(0.5+reach)
	// A few calls cannot be surer than their ranks make them, unless many show what is usual.
	r := compare.Rise{Log: median, Error: max((high-low)/2, reach/0.49*binWidth) * spread / reach}
	if reach == 0.49 && o.n < trustedCalls {
		r.Error = max(r.Error, 2*spread*math.Abs(median))
	}
	return r
}

// failing returns the share of p's calls that failed and would not have among o's,
// beyond what chance gives. It is negative if fewer did.
func (p *profile) failing(o *profile) float64 {
	if p.failed+o.failed == 0 || p.calls() == 0 || o.calls() == 0 {
		return 0
	}
	share, otherShare, both := p.failed/p.calls(), o.failed/o.calls(), (p.failed+o.failed)/(p.calls()+o.calls())
	chance := 2 * math.Sqrt(both*(1-both)*(1/p.calls()+1/o.calls()))
	return math.Copysign(max(math.Abs(share-otherShare)-chance, 0), share-otherShare) / max(1-min(share, otherShare), 0.1)
}

// worse returns how much worse p's calls fared than o's, failures included.
func (p *profile) worse(o *profile) compare.Rise {
	if p.calls() == 0 || o.calls() == 0 {
		return compare.Rise{Error: unknown}
	}
	r, failing := p.slower(o), failureWeight*p.failing(o)
	if r.Log += failing; r.Error == unknown && p.failed+o.failed > 0 {
		r.Error = 1 / math.Sqrt(min(p.calls(), o.calls()))
	}
	return r
}

// A blend is a weighted mean of several routes' rises.
type blend struct{ weight, log, variance float64 }

func (b *blend) add(r compare.Rise, weight float64) {
	if r.Error == unknown {
		return
	}
	b.weight, b.log, b.variance = b.weight+weight, b.log+weight*r.Log, b.variance+weight*weight*r.Error*r.Error
}

func (b *blend) rise() compare.Rise {
	if b.weight == 0 {
		return compare.Rise{Error: unknown}
	}
	return compare.Rise{Log: b.log / b.weight, Error: math.Sqrt(b.variance) / b.weight}
}

// failedShare is the share of the calls that met overload.
func (p *profile) failedShare() float64 { return (p.failed + p.timedOut) / max(p.calls(), 1) }
