package sim

import "time"

// overloads are the stories of Random in which a backend fills up.
var overloads = []story[*generator]{
	{"surge", func(g *generator) {
		g.load(g.calm()).play(0.2)
		g.load(g.overload()).play(0.6)
		g.load(g.calm()).play(0.2)
	}},
	{"waves", func(g *generator) {
		for range 3 {
			g.load(g.calm()).play(0.15)
			g.load(g.overload()).play(0.25)
		}
	}},
	{"hovering", func(g *generator) {
		g.load(g.calm()).play(0.2)
		g.load(g.between(0.95, 1.2)).play(0.8)
	}},
	{"cold-overload", func(g *generator) { g.load(g.overload()).play(1) }},
	{"ramp", func(g *generator) {
		peak := g.load(g.between(1.5, 3)).rate
		g.load(g.calm()).play(1).RampTo = peak
	}},
	{"scale-down", func(g *generator) {
		workers := g.Workers
		g.load(g.calm()).play(0.25)
		g.resize(g.between(0.15, 0.5))
		g.play(0.45)
		g.Workers = workers
		g.play(0.3)
	}},
	{"scale-up", func(g *generator) {
		g.resize(0.5)
		g.load(g.calm()).play(0.15)
		g.load(g.between(2, 5)).play(0.4)
		g.resize(g.between(1.5, 4))
		g.play(0.45)
	}},
	{"slower", func(g *generator) {
		g.load(g.calm()).play(0.25)
		g.slower(g.logRange(1.8, 5))
		g.play(1.5)
	}},
	{"drift", func(g *generator) {
		g.load(g.calm()).play(0.2)
		g.load(g.between(1.2, 2.5))
		for range 16 {
			g.play(0.06)
			g.slower(g.between(1, 1.1))
		}
	}},
	{"faster", func(g *generator) {
		by := g.logRange(1.5, 3)
		g.slower(by)
		g.load(g.calm()).play(0.3)
		g.load(by * g.between(1.2, 2)).play(0.5)
		g.slower(1 / by)
		g.play(0.6)
	}},
	{"dearer-mix", func(g *generator) {
		g.load(g.calm()).play(0.2)
		g.load(g.between(1.2, 2.5)).play(0.3)
		g.mix(g.between(1.3, 3))
		g.play(0.8)
	}},
	{"outage", func(g *generator) {
		g.load(g.calm()).play(0.4)
		g.Stalled = true
		g.play(g.logRange(0.01, 0.2))
		g.Stalled = false
		g.play(0.6)
	}},
	{"far-and-overloaded", func(g *generator) {
		g.load(g.calm()).play(0.2)
		g.load(g.overload()).play(0.3)
		g.Network += scale(g.mean()+g.Network, g.logRange(0.5, 3))
		g.play(0.8)
	}},
	{"errors-and-a-surge", func(g *generator) {
		g.ErrorShare, g.ErrorKind = g.between(0.05, 0.4), oneOf(g.dice, []ErrorKind{Pushback, Hang, Impatient})
		g.load(g.calm()).play(0.2)
		g.load(g.overload()).play(g.logRange(0.05, 0.5))
		g.load(g.calm()).play(0.6)
	}},
}

// closeCalls are healthy stories on a backend that has little to spare.
var closeCalls = []story[*generator]{
	{"healthy-cold", func(g *generator) { g.load(g.calm()).play(1) }},
	{"healthy-bursts", func(g *generator) {
		for range 4 {
			g.load(g.calm() / g.logRange(4, 30)).play(0.25)
			g.load(g.calm()).play(0.08)
		}
	}},
	{"healthy-failover", func(g *generator) {
		g.load(g.calm()).play(0.3)
		g.Network += scale(g.mean()+g.Network, g.logRange(1, 6))
		g.play(1.5)
	}},
	{"healthy-flapping", func(g *generator) {
		near, far := g.Network, g.Network+scale(g.mean()+g.Network, g.logRange(0.5, 4))
		g.load(g.calm())
		for range 4 {
			g.Network = near
			g.play(0.2)
			g.Network = far
			g.play(0.2)
		}
	}},
	{"healthy-mix", func(g *generator) {
		by, cheap := g.logRange(1.5, 4), g.Service
		g.load(g.calm() / by).play(0.5)
		g.mix(by)
		g.play(1)
		g.Service = cheap
		g.play(0.3)
	}},
}

// falseAlarms are stories that look like overload, on a backend with room. Each
// starts from its slowest calls and its highest rate.
var falseAlarms = []story[*generator]{
	{"healthy-steady", func(g *generator) { g.play(1) }},
	{"healthy-growth", func(g *generator) {
		g.rate /= g.logRange(5, 100)
		g.play(0.3)
		g.play(g.logRange(0.01, 0.5)).RampTo = g.highRate
		g.rate = g.highRate
		g.play(0.5)
	}},
	{"healthy-slower", func(g *generator) {
		slow, by := g.Service, g.logRange(2, 50)
		g.slower(1 / by)
		g.play(0.3)
		g.Service = slow
		g.play(0.7)
		g.slower(1 / by)
		g.play(0.1)
	}},
	{"healthy-creep", func(g *generator) {
		step := g.between(1.04, 1.2)
		for range 20 {
			g.slower(1 / step)
		}
		g.play(0.2)
		for range 20 {
			g.slower(step)
			g.play(0.04)
		}
	}},
	{"healthy-swinging-mix", func(g *generator) {
		slow, quick, swings := g.usual(1), g.usual(1/g.logRange(5, 100)), g.count(2, 8)
		for i := range 2 * swings {
			slow.Share = g.between(0.01, 0.2) + 0.6*float64(i%2)
			quick.Share = 1 - slow.Share
			g.Service = []Class{quick, slow}
			g.play(0.5 / float64(swings))
		}
	}},
	{"healthy-taking-turns", func(g *generator) {
		slow, by, fewer := g.Service, g.logRange(10, 300), g.logRange(1, 20)
		for range 4 {
			g.rate = g.highRate
			g.slower(1 / by)
			g.play(0.12)
			g.rate, g.Service = g.highRate/fewer, slow
			g.play(0.13)
		}
	}},
	{"healthy-morning", func(g *generator) {
		day := g.Service
		g.healthChecks()
		g.play(1).Length = g.duration(time.Minute, 2*time.Hour)
		g.Service = day
		if g.chance(0.5) {
			g.play(0.2).RampTo = g.highRate
		}
		g.rate = g.highRate
		g.play(1)
	}},
	{"healthy-recovery", func(g *generator) {
		slow := g.Service
		g.healthChecks()
		g.ErrorShare, g.rate = 0.9, 10*g.rate
		g.play(1).Length = g.duration(time.Minute, 15*time.Minute)
		g.ErrorShare, g.Service, g.rate = 0, slow, g.highRate
		g.play(1)
	}},
	{"healthy-long-polls", func(g *generator) {
		poll, quick := g.usual(1), g.usual(1/g.logRange(20, 1000))
		g.Service = []Class{quick}
		g.play(0.15)
		poll.Share, poll.Sigma = g.logRange(0.05, 1), 0
		g.Service = []Class{quick, poll}
		g.play(0.85)
	}},
	{"healthy-regular-job", func(g *generator) {
		job, quick, more, lasts := g.usual(1), g.usual(1/g.logRange(5, 100)), g.logRange(1.3, 6), g.logRange(0.003, 0.03)
		job.Share = more - 1
		for range 10 {
			g.rate, g.Service = g.highRate/more, []Class{quick}
			g.play(0.1)
			g.rate, g.Service = g.highRate, []Class{quick, job}
			g.play(lasts)
		}
	}},
	{"healthy-pauses", func(g *generator) {
		pause := min(scale(g.mean(), g.logRange(0.5, 3)), g.length/100)
		for range 8 {
			g.play(0.125)
			g.Stalled = true
			g.play(1).Length = pause
			g.Stalled = false
		}
		g.play(0.05)
	}},
	{"healthy-503s", func(g *generator) { g.errors(Pushback) }},
	{"healthy-hangs", func(g *generator) { g.errors(Hang) }},
	{"healthy-impatient", func(g *generator) { g.errors(Impatient) }},
}

// usual returns one class of calls, at a multiple of the present mean.
func (g *generator) usual(by float64) Class {
	return Class{Share: 1, Mean: max(scale(g.mean(), by), quickest), Sigma: g.between(0.2, 0.7)}
}

// healthChecks leaves only a trickle of very quick calls.
func (g *generator) healthChecks() {
	g.rate = g.logRange(0.1, 2)
	g.Service = []Class{{Share: 1, Mean: min(g.duration(100*time.Microsecond, 3*time.Millisecond), g.mean()), Sigma: 0.4}}
}

// errors makes some of the calls fail, from the start or after a while.
func (g *generator) errors(kind ErrorKind) {
	if g.chance(0.7) {
		g.play(0.2)
	}
	g.ErrorShare, g.ErrorKind = g.logRange(0.03, 0.7), kind
	g.play(0.7)
	g.ErrorShare = 0
	g.play(0.1)
}
