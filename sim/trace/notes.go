package trace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/display"
)

// Notes says what has been read, and what was assumed on the way.
func (r *Reader) Notes() []string {
	notes := slices.Concat([]string{
		fmt.Sprintf("Read %s from %v.", display.Calls(r.read), r.source.reading),
		cmp.Or(r.modelled(), "Recorded latency stands in for service time, so any queueing in the recording counts as work."),
	}, r.omissions())
	add := func(when bool, note string) {
		if when {
			notes = append(notes, note)
		}
	}
	var unpooled []string
	for _, route := range r.source.routes.all {
		if !route.pooled {
			unpooled = append(unpooled, route.name)
		}
	}
	add(unpooled != nil, fmt.Sprintf("Routes that take their time but no worker: %.300s.", strings.Join(unpooled, ", ")))
	add(r.source.outboundCalls > 0 && r.source.outboundCalls < r.read, fmt.Sprintf(
		"Calls that the service made to others, and that are played as its own: %s. Leave them out, as grep inbound does.", display.Count(float64(r.source.outboundCalls))))
	add(r.failed > 0, fmt.Sprintf("Calls that had failed, and fail here after the same work: %s.", display.Count(float64(r.failed))))
	add(r.grain > 0, fmt.Sprintf("Times are recorded in steps of %s, so calls were spread at random within each step.", display.Duration(r.grain)))
	add(r.strays > 0, fmt.Sprintf("Calls that were far out of order, and so played late: %d.", r.strays))
	add(r.skipped > 0, fmt.Sprintf("Lines skipped: %d. The first was %v.", r.skipped, r.firstSkipped))
	add(r.cutShort != nil, fmt.Sprintf("The last entry seems cut short, and was left out (%v).", r.cutShort))
	return notes
}

// modelled says how durations were made up, if they were not measured.
func (r *Reader) modelled() string {
	c := r.config
	if r.source.output.names != nil {
		return fmt.Sprintf("Latency was not measured. Each call is modelled as a stream: %v for each token of its prompt, then %v for each that it generates.",
			c.PerPromptToken, c.PerOutputToken)
	}
	if !slices.Contains([]time.Duration{0, 1, time.Microsecond, time.Millisecond, time.Second}, c.DurationUnit) {
		return fmt.Sprintf("Latency was not measured, but modelled as %v for each unit in its column.", c.DurationUnit)
	}
	return ""
}

func (r *Reader) omissions() (notes []string) {
	for _, reason := range slices.Sorted(maps.Keys(r.leftOut)) {
		notes = append(notes, fmt.Sprintf("Left out %s: %s.", reason, display.Count(float64(r.leftOut[reason]))))
	}
	return notes
}
