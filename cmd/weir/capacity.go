package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/capacity"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/display"
)

type capacityCommand struct {
	URL      string        `arg:"" help:"What to call. It will be overloaded for a few seconds, so it must be yours to test."`
	MaxRate  spelling.Rate `default:"5000/s" help:"Never send more than this."`
	Step     duration      `default:"2s" help:"Hold each load for at least this long."`
	Timeout  duration      `default:"5s" help:"Count a call that takes longer as failed."`
	Method   string        `short:"X" default:"GET" help:"The HTTP method."`
	Header   []string      `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"Add a header."`
	Body     string        `help:"Send this as each call's body."`
	Scenario string        `placeholder:"FILE" help:"Write a scenario that models the service, for weir sim and weir tune."`
	JSON     bool          `help:"Print the result as JSON, and the steps on standard error."`
}

const stepLine = "%9s %9s %8s %8s %8s  %s\n"

func (c *capacityCommand) Run(ctx context.Context, std streams) error {
	header := http.Header{}
	for _, line := range c.Header {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return fmt.Errorf("want a header such as 'Accept: text/html', not %.40q", line)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	steps := std.out
	if c.JSON {
		steps = std.err
	}
	r, err := capacity.Measure(ctx, capacity.Config{
		URL: c.URL, Method: strings.ToUpper(c.Method), Header: header, Body: []byte(c.Body),
		MaxRate: float64(c.MaxRate), Step: time.Duration(c.Step), Timeout: time.Duration(c.Timeout),
		Observe: func(s capacity.Step) { printStep(steps, s) },
	})
	if err != nil {
		return err
	}
	show := c.printLevels
	if c.JSON {
		show = printLevelsAsJSON
	}
	if err := show(std.out, r); err != nil {
		return err
	}
	return writeFile(c.Scenario, func(w io.Writer) error {
		_, err := w.Write(r.Scenario())
		return err
	})
}

func printStep(w io.Writer, s capacity.Step) {
	if s.Verdict == capacity.Idle {
		fmt.Fprintf(w, stepLine, "sent/s", "served/s", "failed", "p50", "p99", "verdict")
	}
	fmt.Fprintf(w, stepLine, display.Count(s.Sent), display.Count(s.Goodput), display.Percent(s.Failed), display.Duration(s.P50), display.Duration(s.P99), s.Verdict)
}

func (c *capacityCommand) printLevels(w io.Writer, r *capacity.Result) error {
	atLeast, why := "at least ", ""
	switch r.Ending {
	case capacity.Knee:
		atLeast, why = "", "more load serves no more calls"
	case capacity.MaxRate:
		why = "the service kept up with --max-rate " + c.MaxRate.String()
	case capacity.Generator:
		why = "the generator is the bottleneck, not the service; run it on a machine of its own, or a bigger one"
	}
	if r.Safe > 0 {
		fmt.Fprintf(w, "\nSafe level:  %s%s calls a second: random arrivals stay within twice the idle P90\n", atLeast, display.Count(r.Safe))
	} else {
		fmt.Fprint(w, "\nSafe level:  none found: every load tried was slow or failed\n")
	}
	fmt.Fprintf(w, "Limit level: %s%s calls a second: %s\n", atLeast, display.Count(r.Limit), why)
	fmt.Fprint(w, "\nThe default limiter needs no settings. These add a latency target and, past the knee, a ceiling:\n")
	return printSettings(w, r.Settings())
}

func printLevelsAsJSON(w io.Writer, r *capacity.Result) error {
	settings, err := spelling.JSON(r.Settings())
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Safe     float64         `json:"safe_per_second"`
		Limit    float64         `json:"limit_per_second"`
		Ending   capacity.Ending `json:"ending"`
		Settings json.RawMessage `json:"adaptive"`
	}{display.Round(r.Safe, 4), display.Round(r.Limit, 4), r.Ending, settings})
}
