package otellimit

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/measure"
)

// leastWait is far longer than a gate takes to answer at once.
const leastWait = time.Millisecond

// Trace returns gate, made to mark the span in a call's context if the call is
// refused or waits a millisecond or more. The span gets an event, "weir.refused"
// or "weir.queued", and these attributes, which the event has too:
//
//	weir.gate          name
//	weir.route         the call's route, if it has one
//	weir.wait_seconds  how long the gate took to answer
//	weir.reason        why it was refused, as in "at_limit"
//	weir.explanation   why the limit is in force, if the gate says
//
// The span must have begun, so put otelhttp's handler outside weir's middleware.
func Trace(name string, gate weir.Gate) weir.Gate {
	if gate == nil {
		panic("otellimit: Trace was given a nil Gate")
	}
	return &traced{measure.LabelValue(name), gate}
}

type traced struct {
	name string
	gate weir.Gate
}

func (t *traced) Unwrap() weir.Gate { return t.gate }

func (t *traced) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return t.gate.Acquire(ctx, r)
	}
	start := time.Now()
	permit, err := t.gate.Acquire(ctx, r)
	if wait := time.Since(start); err != nil || wait >= leastWait {
		t.mark(span, r.Route, wait, err)
	}
	return permit, err
}

func (t *traced) mark(span trace.Span, route string, wait time.Duration, err error) {
	event, marks := "weir.queued", []attribute.KeyValue{
		attribute.String("weir.gate", t.name), attribute.Float64("weir.wait_seconds", wait.Seconds()),
	}
	text := func(key, value string) {
		if value != "" {
			marks = append(marks, attribute.String(key, measure.LabelValue(value)))
		}
	}
	text("weir.route", route)
	switch rejection := admit.RejectionOf(err); {
	case rejection != nil:
		event = "weir.refused"
		text("weir.reason", rejection.Reason().String())
		text("weir.explanation", rejection.Explanation())
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded): // as the metrics count it
		event = "weir.refused"
		text("weir.reason", weir.Deadline.String())
	case err != nil:
		return
	}
	span.SetAttributes(marks...)
	span.AddEvent(event, trace.WithAttributes(marks...))
}
