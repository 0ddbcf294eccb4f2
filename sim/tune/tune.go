// Package tune searches for the limiter settings that suit a scenario or a recording
// best, and checks on traffic that the search never saw whether they beat the default.
package tune

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

const (
	defaultCandidates = 120
	// The first round draws candidates at random, and the others vary the parents best so far.
	rounds, parents = 3, 4
	// On one seed the best is often just the luckiest, so finalists meet on finalSeeds more.
	finalists, finalSeeds = 6, 3
	// checkSeeds compare the winner with the default.
	checkSeeds = 5
	// clearLead is the share of calls by which settings must win to be worth having.
	clearLead = 0.01
	// With a P99 to meet, goodput counts, and loss only at lossWeight.
	lossWeight = 0.1
	// maxCalls, over all runs, keeps a search to under an hour of one core.
	maxCalls = 3e9
)

// Config configures a search. The zero Config seeks the least loss.
type Config struct {
	// P99 seeks the most goodput whose P99 is at most this, up to 1 h.
	P99 time.Duration
	// Candidates is how many settings to try, from 12 to 100,000. The default is 120.
	Candidates int
	// Seed picks the candidates and the traffic.
	Seed uint64
	// Calls, if set, replace the scenario's traffic, as in [sim.Options]. The search
	// plays shuffled copies of them, and only the last comparison plays them as they are.
	Calls []sim.Call
	// Progress, if set, is called after each of total runs, from any goroutine.
	Progress func(total int)
}

// A Trial is how one limiter's settings fared, as means over several seeds.
type Trial struct {
	// Config is that of the scenario's outermost limiter.
	Config        adaptive.Config
	Loss, Goodput float64
	// P99 is that of the worst seed, and Met whether it was within Config.P99.
	P99 time.Duration
	Met bool
}

// A Result compares the best settings that were found with the default algorithm.
// Both keep the scenario's other settings, and neither has met these seeds before.
type Result struct {
	Best, Default Trial
	// Better reports whether Best is clearly better than Default.
	Better bool
	// Tried counts the candidates, and Seeds the runs that each Trial is from.
	Tried, Seeds int
}

// Search tries algorithms, their settings and, given a P99, latency targets and
// wait queues, in each of f's adaptive gates. It uses all cores, and the same
// seed gives the same result. It does not try fixed limits: one would suit the
// scenario's capacity, and no other.
func Search(f scenario.File, c Config) (Result, error) {
	err := check.First("tune", check.Optional("P99", c.P99, 10*time.Microsecond, time.Hour), check.Optional("Candidates", c.Candidates, 12, 100_000))
	if err != nil {
		return Result{}, err
	}
	if len(f.Limiters()) == 0 {
		return Result{}, errors.New("tune: the scenario has no adaptive gate")
	}
	s := search{file: f, Config: c, perRound: cmp.Or(c.Candidates, defaultCandidates) / rounds}
	if calls := cmp.Or(float64(len(c.Calls)), arrivals(f.Scenario)) * float64(s.runs()); calls > maxCalls {
		return Result{}, fmt.Errorf("tune: the search would make %.3g calls, and the limit is %.0e: shorten the traffic or try fewer candidates", calls, maxCalls)
	}
	rng := rand.New(rand.NewPCG(c.Seed, 0x74756e65))
	var tried []entry
	for round := range rounds {
		var fresh []candidate
		for i := range s.perRound {
			if round == 0 {
				fresh = append(fresh, draw(rng, i))
			} else {
				fresh = append(fresh, tried[i%parents].candidate.vary(rng))
			}
		}
		entries, err := s.try(fresh, 1)
		if err != nil {
			return Result{}, err
		}
		tried = ranked(append(tried, entries...))
	}
	return s.decide(tried)
}

type search struct {
	Config
	file     scenario.File
	perRound int
	seeds    uint64 // how many have been used up
	checking bool   // the winner against the default
}

func (s *search) runs() int { return rounds*s.perRound + finalists*finalSeeds + 2*checkSeeds }

// arrivals bounds the open-loop calls of one run.
func arrivals(s sim.Scenario) (calls float64) {
	for _, p := range s.Phases {
		calls += max(p.Rate, p.RampTo) * p.Length.Seconds()
	}
	return calls * float64(max(s.Repeat, 1))
}

// An entry is a candidate that has been tried. A lower cost is better.
type entry struct {
	candidate candidate
	trial     Trial
	cost      float64
}

func ranked(entries []entry) []entry {
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.cost, b.cost) })
	return entries
}

func (s *search) decide(tried []entry) (Result, error) {
	var final []candidate
	for _, e := range tried[:finalists] {
		final = append(final, e.candidate)
	}
	s.seeds++
	entries, err := s.try(final, finalSeeds)
	if err != nil {
		return Result{}, err
	}
	s.seeds, s.checking = s.seeds+finalSeeds, true
	if entries, err = s.try([]candidate{ranked(entries)[0].candidate, {}}, checkSeeds); err != nil {
		return Result{}, err
	}
	best, standard := entries[0], entries[1]
	return Result{best.trial, standard.trial, best.cost < standard.cost-clearLead, len(tried), checkSeeds}, nil
}

// try plays each candidate on the next seeds.
func (s *search) try(candidates []candidate, seeds int) ([]entry, error) {
	results := make([]sim.Result, len(candidates)*seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range results {
		group.Go(func() (err error) {
			limiter := func(c adaptive.Config) (weir.Gate, error) { return adaptive.New(candidates[i/seeds].apply(c, s.P99)) }
			results[i], err = s.file.Run(limiter, s.options(s.Seed+s.seeds+uint64(i%seeds)))
			if results[i].Tiers, results[i].Routes = nil, nil; s.Progress != nil {
				s.Progress(s.runs())
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(results, func(r sim.Result) bool { return r.Ideal > 0 }) {
		return nil, errors.New("tune: no call could be served, whatever the settings")
	}
	var entries []entry
	for i, c := range candidates {
		entries = append(entries, s.judge(c, results[i*seeds:][:seeds]))
	}
	return entries, nil
}

func (s *search) judge(c candidate, results []sim.Result) entry {
	t := Trial{Config: c.apply(s.file.Limiters()[0], s.P99)}
	for _, r := range results {
		t.Loss += r.Loss / float64(len(results))
		t.Goodput += r.Goodput / float64(len(results))
		t.P99 = max(t.P99, r.P99)
	}
	if t.Met = s.P99 == 0 || t.P99 <= s.P99 && t.Goodput > 0; s.P99 == 0 {
		return entry{c, t, t.Loss}
	}
	cost := 1 - min(t.Goodput, 1) + lossWeight*t.Loss
	if !t.Met { // any that meets it ranks higher, and a near miss above a far one
		cost += 1 + lossWeight + math.Log(float64(max(t.P99, s.P99))/float64(s.P99))
	}
	return entry{c, t, cost}
}
