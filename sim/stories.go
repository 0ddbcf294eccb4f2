package sim

// stories are what can happen to the service of a Random scenario.
var stories = []struct {
	name string
	tell func(*generator)
}{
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
