package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/cmd/weir/internal/capacity"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/display"
)

type capacityCommand struct {
	URLs     []string      `arg:"" name:"url" sep:"none" help:"What to call, such as http://host/path or 'POST http://host/path'. Each will be overloaded for a few seconds, so it must be yours to test."`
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
	var configs []capacity.Config
	for _, text := range c.URLs {
		method, url := c.Method, text
		if before, after, ok := strings.Cut(text, " "); ok && !strings.Contains(before, "/") {
			method, url = before, strings.TrimSpace(after)
		}
		configs = append(configs, capacity.Config{
			URL: url, Method: strings.ToUpper(method), Header: header, Body: []byte(c.Body),
			MaxRate: float64(c.MaxRate), Step: time.Duration(c.Step), Timeout: time.Duration(c.Timeout),
			Observe: func(s capacity.Step) {
				if s.Verdict == capacity.Idle && len(c.URLs) > 1 {
					fmt.Fprintf(steps, "\n%s\n", display.Text(text))
				}
				printStep(steps, s)
			},
		})
	}
	service, err := capacity.MeasureAll(ctx, configs, func(a, b capacity.Target, shared bool) {
		fmt.Fprintf(steps, "\n%s beside %s: %s", display.Text(a.Name()), display.Text(b.Name()), map[bool]string{true: "saturated", false: "kept up"}[shared])
	})
	if err != nil {
		return err
	}
	scenario, only := service.Scenario, service.Targets[0].Result
	if len(configs) == 1 {
		scenario = only.Scenario
	}
	switch {
	case len(configs) == 1 && c.JSON:
		err = printJSON(std.out, levelsOf(only))
	case len(configs) == 1:
		err = c.printLevels(std.out, only)
	case c.JSON:
		err = printJSON(std.out, serviceOf(service))
	default:
		printService(std.out, service)
	}
	return cmp.Or(err, writeFile(c.Scenario, func(w io.Writer) error {
		_, err := w.Write(scenario())
		return err
	}))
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

func printService(w io.Writer, s *capacity.Service) {
	atLeast := map[bool]string{false: "at least "}
	rows := [][]string{{"", "safe/s", "limit/s", "bottleneck"}}
	for n, members := range s.Bottlenecks {
		for _, i := range members {
			t := s.Targets[i]
			rows = append(rows, []string{t.Name(), display.Count(t.Safe), atLeast[t.Ending == capacity.Knee] + display.Count(t.Limit), fmt.Sprint(n + 1)})
		}
	}
	fmt.Fprint(w, "\n\n")
	display.Table(w, 1, rows)
	limit, exact := s.EvenLimit()
	fmt.Fprint(w, "\nEach level is for that URL alone. URLs with the same bottleneck take capacity from each other.\n")
	fmt.Fprintf(w, "Spread evenly over them all, the limit works out at %s%s calls a second.\n", atLeast[exact], display.Count(limit))
	if s.Untested > 0 {
		fmt.Fprintf(w, "Pairs taken to be independent, since --max-rate or this machine kept them from being tried: %d.\n", s.Untested)
	}
}

// The JSON forms are read by users' scripts.
type (
	jsonLevels struct {
		Method     string          `json:"method,omitempty"`
		URL        string          `json:"url,omitempty"`
		Safe       float64         `json:"safe_per_second"`
		Limit      float64         `json:"limit_per_second"`
		Ending     capacity.Ending `json:"ending"`
		Bottleneck int             `json:"bottleneck,omitempty"`
		Settings   jsonSettings    `json:"adaptive"`
	}
	jsonService struct {
		URLs     []jsonLevels `json:"urls"`
		Limit    float64      `json:"limit_per_second"`
		Untested int          `json:"untested_pairs"`
	}
	jsonSettings adaptive.Config
)

func (s jsonSettings) MarshalJSON() ([]byte, error) { return spelling.JSON(adaptive.Config(s)) }

func levelsOf(r *capacity.Result) jsonLevels {
	return jsonLevels{Safe: display.Round(r.Safe, 4), Limit: display.Round(r.Limit, 4), Ending: r.Ending, Settings: jsonSettings(r.Settings())}
}

func serviceOf(s *capacity.Service) jsonService {
	limit, _ := s.EvenLimit()
	out := jsonService{make([]jsonLevels, len(s.Targets)), display.Round(limit, 4), s.Untested}
	for n, members := range s.Bottlenecks {
		for _, i := range members {
			t := s.Targets[i]
			out.URLs[i] = levelsOf(t.Result)
			out.URLs[i].Method, out.URLs[i].URL, out.URLs[i].Bottleneck = t.Method, t.URL, n+1
		}
	}
	return out
}

func printJSON[T jsonLevels | jsonService](w io.Writer, result T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}
