package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/report"
	"github.com/weir/weir/sim/scenario"
	"github.com/weir/weir/sim/trace"
)

const (
	// replayGC keeps the garbage of parsing from doubling what an unprotected queue holds.
	replayGC = 30
	// maxWorkers is within what the simulator takes.
	maxWorkers = 1_000_000
	// A replay in which strayTimeouts of the calls time out is unlike a healthy recording.
	strayTimeouts = 0.01
	// namedDemands is how many routes a warning names.
	namedDemands = 3
)

type replayCommand struct {
	File string   `arg:"" help:"A load test's results, an access log, spans, CSV or JSON, plain or gzipped; - is standard input."`
	P99  duration `name:"p99" help:"Give the limiters this latency target."`
	reportFlags
	recordingFlags
}

// recordingFlags say how to read a recording, and what service to play it against.
type recordingFlags struct {
	Workers  int      `group:"Replaying" xor:"service" placeholder:"N" help:"How many calls the service can work on at once. Give this or --scenario."`
	Scenario string   `group:"Replaying" xor:"service,sharing" placeholder:"FILE" help:"Take the service and its gates from a scenario instead."`
	Sharing  bool     `group:"Replaying" xor:"sharing" help:"Calls beyond the workers slow the others down, as on cores or a GPU, and do not queue."`
	Pooled   []string `group:"Replaying" sep:"none" placeholder:"ROUTE" help:"Only these routes use the workers, as in '/api/*'. Repeat it for more."`
	Unpooled []string `group:"Replaying" sep:"none" placeholder:"ROUTE" help:"These routes take their time but no worker, as long polls do."`
	Speed    float64  `group:"Replaying" default:"1" help:"Multiplies the arrival rate: 2 is twice the traffic."`
	Timeout  duration `group:"Replaying" help:"How long callers wait. The default is one that the recorded calls hardly meet."`

	Time         string   `group:"Reading" placeholder:"COLUMN" help:"When each call arrived. Known formats and usual names need none of these flags."`
	Duration     string   `group:"Reading" xor:"prompt,output" placeholder:"COLUMN" help:"How long each call took."`
	Route        string   `group:"Reading" placeholder:"COLUMN" help:"Each call's path, URL or name."`
	Status       string   `group:"Reading" placeholder:"COLUMN" help:"Each call's HTTP status."`
	DurationUnit duration `group:"Reading" help:"Multiplies the duration column, as in 1ms."`
	TimeUnit     duration `group:"Reading" help:"Multiplies a time column of numbers. Unix times need none."`
	TimeLayout   string   `group:"Reading" placeholder:"LAYOUT" help:"How dates are written, as a Go layout such as '02/01/2006 15:04:05'."`
	TimeIsEnd    bool     `group:"Reading" xor:"when" help:"The time is when each call ended."`
	TimeIsStart  bool     `group:"Reading" xor:"when" help:"The time is when each call began."`
	SkipBad      bool     `group:"Reading" help:"Skip and count lines that cannot be read."`

	PromptTokens   string   `group:"Streams" xor:"prompt" placeholder:"COLUMN" help:"The tokens in each prompt, which delay the first event."`
	OutputTokens   string   `group:"Streams" xor:"output" placeholder:"COLUMN" help:"The tokens generated, each of which is an event."`
	PerPromptToken duration `group:"Streams" help:"The time to read one token. The default is 100us."`
	PerOutputToken duration `group:"Streams" help:"The time to generate one. The default is 30ms."`
}

func (c *replayCommand) Validate() error {
	if c.Scenario != "" && c.P99 != 0 {
		return errors.New("with --scenario, the target goes in that file")
	}
	return c.check()
}

func (c *recordingFlags) check() error {
	if c.Scenario == "" && (c.Workers < 1 || c.Workers > maxWorkers) {
		return fmt.Errorf("describe the service with --workers, from 1 to %d, or with --scenario", maxWorkers)
	}
	return check.Range("--speed", c.Speed, 1e-6, 1e6)
}

func (c *replayCommand) Run(ctx context.Context, std streams) error {
	defer debug.SetGCPercent(debug.SetGCPercent(replayGC))
	r, err := untilInterrupted(ctx, func() (r *report.Report, err error) {
		limiter := adaptive.Config{Target: adaptive.Target{P99: time.Duration(c.P99)}}
		err = c.read(c.File, std, limiter, func(f scenario.File, calls *trace.Reader) (err error) {
			if r, err = report.Compare(f, sim.Options{Seed: c.Seed, Calls: calls.Calls()}); err == nil {
				r.Notes, r.Warnings = calls.Notes(), c.doubts(calls, r.Rows[0].Summary)
			}
			return err
		})
		return r, err
	})
	if err != nil {
		return err
	}
	return c.write(r, std.out)
}

// read calls use with the recording at path, and the service that it is to meet.
func (c *recordingFlags) read(path string, std streams, limiter adaptive.Config, use func(scenario.File, *trace.Reader) error) error {
	var f scenario.File
	var routes []string
	if c.Scenario != "" {
		var err error
		if f, err = openScenario(c.Scenario); err != nil {
			return err
		}
		for _, r := range f.Routes {
			routes = append(routes, r.Name)
		}
	}
	name, in := "standard input", std.in
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		name, in = display.Text(filepath.Base(path)), file
	}
	calls, err := trace.NewReader(in, trace.Config{
		Time: c.Time, Duration: c.Duration, Route: c.Route, Status: c.Status,
		TimeUnit: time.Duration(c.TimeUnit), DurationUnit: time.Duration(c.DurationUnit),
		TimeLayout: c.TimeLayout, TimeIsEnd: c.TimeIsEnd, TimeIsStart: c.TimeIsStart,
		PromptTokens: c.PromptTokens, OutputTokens: c.OutputTokens,
		PerPromptToken: time.Duration(c.PerPromptToken), PerOutputToken: time.Duration(c.PerOutputToken),
		Pooled: c.Pooled, Unpooled: c.Unpooled, Routes: routes, Speed: c.Speed, SkipBad: c.SkipBad,
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if c.Scenario == "" {
		f = scenario.Of(c.pool(calls), limiter)
	}
	f.Timeout = cmp.Or(time.Duration(c.Timeout), f.Timeout)
	f.Name, f.About = name, fmt.Sprintf("Replayed at %g× speed against %s, with a timeout of %s.", c.Speed, f.Name, display.Duration(f.Timeout))
	err = use(f, calls)
	if err := cmp.Or(calls.Err(), err); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// pool is the service that --workers describes.
func (c *recordingFlags) pool(calls *trace.Reader) sim.Scenario {
	mean, _ := calls.Durations()
	backend := sim.Backend{Workers: c.Workers, Service: []sim.Class{{Share: 1, Mean: min(max(mean, time.Microsecond), time.Hour)}}}
	s := sim.Scenario{
		Name:    fmt.Sprint("a pool of ", c.Workers),
		Timeout: calls.Timeout(),
		Tiers:   []sim.Tier{{Sharing: c.Sharing}},
		Phases:  []sim.Phase{{Length: time.Second, Backends: []sim.Backend{backend}}},
	}
	if c.Sharing {
		s.Name = fmt.Sprint(c.Workers, " shared workers")
	}
	return s
}

// doubts warns if the service as described could not have made the recording.
// Unlimited is how the replay went with no limiter, if that is known.
func (c *recordingFlags) doubts(calls *trace.Reader, unlimited sim.Summary) []string {
	var total float64
	var heaviest []string
	for i, d := range calls.Demands() {
		if total += d.Workers; i < namedDemands && d.Route != "" {
			heaviest = append(heaviest, fmt.Sprintf("%s (%s)", d.Route, display.Count(display.Round(d.Workers, 2))))
		}
	}
	var text string
	switch timeouts := float64(unlimited.TimedOut) / float64(max(unlimited.Offered, 1)); {
	case c.Workers == 0 || total == 0:
		return nil
	case total > float64(c.Workers):
		text = fmt.Sprintf("on average the recording has %s calls at work at once", display.Count(total))
	case c.Speed <= 1 && c.Timeout == 0 && timeouts >= strayTimeouts:
		text = fmt.Sprintf("with no limiter, %s of the calls time out, though they arrive no faster than they were recorded", display.Percent(timeouts))
	default:
		return nil
	}
	text = fmt.Sprintf("Warning: %s. If the real service was healthy, it has more than --workers %d, or some routes do not use them.", text, c.Workers)
	if len(heaviest) > 1 {
		text += fmt.Sprintf(" The most workers go to %s. Name any that use none with --unpooled.", strings.Join(heaviest, ", "))
	}
	return []string{text}
}
