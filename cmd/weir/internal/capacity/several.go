package capacity

import (
	"context"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/check"
)

const (
	// maxTargets keeps a test to some minutes.
	maxTargets = 16
	// Two targets are each sent pairShare of their limits at once. That is easy if
	// they are independent, and well over what a shared bottleneck can take.
	pairShare = 0.7
)

// A Service is what was learned of several targets.
type Service struct {
	Targets []Target
	// Bottlenecks has the indexes of the Targets that share each. A target that
	// shares none has one to itself.
	Bottlenecks [][]int
	// Untested counts the pairs that could not be loaded enough to tell.
	Untested int
}

// A Target is one kind of call, and how much of it the service can take alone.
type Target struct {
	Config
	*Result
}

// MeasureAll measures each target alone, and then finds which share a bottleneck.
// Each Config's Observe is told of its own target's steps, and paired of each pair.
func MeasureAll(ctx context.Context, configs []Config, paired func(a, b Target, shared bool)) (*Service, error) {
	if err := check.Range("the number of URLs", len(configs), 1, maxTargets); err != nil {
		return nil, err
	}
	for _, c := range configs { // before any is loaded
		if err := c.check(); err != nil {
			return nil, err
		}
	}
	s := &Service{}
	for _, c := range configs {
		r, err := Measure(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("%.200s: %w", c.URL, err)
		}
		s.Targets = append(s.Targets, Target{c, r})
	}
	for i := range s.Targets {
		if err := s.place(ctx, i, paired); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// place tries the i'th target beside one of each bottleneck, until it shares one.
func (s *Service) place(ctx context.Context, i int, paired func(a, b Target, shared bool)) error {
	for j, members := range s.Bottlenecks {
		a, b := s.Targets[members[0]], s.Targets[i]
		verdicts, err := loadTogether(ctx, a, b)
		if err == nil && slices.Contains(verdicts, Behind) { // which may have been a hiccup
			verdicts, err = loadTogether(ctx, a, b)
		}
		if err != nil {
			return err
		}
		if verdicts == nil || slices.Contains(verdicts, Behind) {
			s.Untested++
			continue
		}
		shared := slices.Contains(verdicts, Saturated)
		if paired(a, b, shared); shared {
			s.Bottlenecks[j] = append(members, i)
			return nil
		}
	}
	s.Bottlenecks = append(s.Bottlenecks, []int{i})
	return nil
}

// loadTogether returns no verdicts if a limit is not known, or the load is not allowed.
func loadTogether(ctx context.Context, a, b Target) ([]Verdict, error) {
	rateOf := func(t Target) float64 { return pairShare * t.Limit / t.successShare() }
	if a.Ending != Knee || b.Ending != Knee || rateOf(a)+rateOf(b) > min(a.MaxRate, b.MaxRate) {
		return nil, nil
	}
	var tests []*test
	var plans []plan
	for _, target := range []Target{a, b} {
		scratch := *target.Result
		scratch.Steps, target.Observe = slices.Clone(scratch.Steps), nil
		t, done := newTest(target.Config, &scratch)
		defer done()
		tests, plans = append(tests, t), append(plans, t.plan(rateOf(target), false))
	}
	// Each is judged by itself, since a quick one's calls would hide a slow one's.
	verdicts, length := make([]Verdict, len(tests)), max(plans[0].length, plans[1].length)
	var group errgroup.Group
	for i, t := range tests {
		plans[i].length = length
		group.Go(func() error {
			step, err := t.hold(ctx, plans[i])
			verdicts[i] = step.Verdict
			return err
		})
	}
	return verdicts, group.Wait()
}

// EvenLimit is the most calls a second, spread evenly over the targets, at which no
// bottleneck is over its limit. If that one's knee was not found, it is a lower bound.
func (s *Service) EvenLimit() (limit float64, exact bool) {
	limit = math.Inf(1)
	for _, members := range s.Bottlenecks {
		var perCall float64 // the share of the bottleneck that one call a second takes
		for _, i := range members {
			perCall += 1 / s.Targets[i].Limit / float64(len(s.Targets))
		}
		if 1/perCall < limit {
			limit, exact = 1/perCall, s.Targets[members[0]].Ending == Knee
		}
	}
	return limit, exact
}
