package adaptive

import "slices"

const (
	// A regression compares each point with the mean of the last regressionMean, and remembers about regressionMemory.
	regressionMean, regressionMemory = 16, 200
	// A rival's call in flight takes up a whole slot, of which noise leaves at least rivalShare to be seen.
	rivalShare = 0.35
	// Every route is looked at in every round, so the evidence must be strong.
	rivalSigmas = 4
)

// takeRival takes in a route that leaves b less room whenever it has more in flight, and
// reports whether there was one. A slow route can fill a pool and never show in its own
// latency a wait that is as short as steering keeps it.
func (b *bottleneck) takeRival(q reading) bool {
	i, room, slow := slices.Index(b.bottlenecks, b), b.load()/q.worst(), b.latency()/2
	for _, r := range b.routes {
		if r.bottleneck != nil || r.cost() < slow {
			continue
		}
		calls, rivalry := q.admitted.of(r.Calls.Recent), &r.exposure(i).rivalry
		if len(calls) == 0 {
			continue
		}
		rivalry.add(sum(calls, func(c Call) float64 { return float64(c.InFlight) })/float64(len(calls)), room)
		if rivalry.falls(rivalShare) && (b.heavy(r) || r.rising()) {
			b.forget(r)
			b.take(r)
			return true
		}
	}
	return false
}

// A regression is a running least-squares fit of y on x.
type regression struct{ n, x, y, xx, xy, yy float64 }

func (g *regression) add(x, y float64) {
	const fade = 1 - 1.0/regressionMemory
	g.n++
	dx, dy, weight := x-g.x, y-g.y, 1/min(g.n, regressionMean)
	if g.x, g.y = g.x+dx*weight, g.y+dy*weight; g.n > 1 {
		g.xx, g.xy, g.yy = g.xx*fade+dx*dx, g.xy*fade+dx*dy, g.yy*fade+dy*dy
	}
}

// falls reports whether y clearly falls as x rises, and by at least slope.
func (g *regression) falls(slope float64) bool {
	explained := g.xy * g.xy / (g.xx * g.yy)
	return g.n >= regressionMean && g.xy < -slope*g.xx && explained*min(g.n, regressionMemory) > rivalSigmas*rivalSigmas*(1-explained)
}
