package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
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
	// patience times the recorded P99 is a timeout that healthy calls hardly meet.
	patience = 10
	// replayGC keeps the garbage of parsing from doubling what an unprotected queue holds.
	replayGC = 30
	// maxWorkers is within what the simulator takes.
	maxWorkers = 1_000_000
)

type replayCommand struct {
	File     string   `arg:"" help:"CSV, JSON Lines, an nginx access log or vegeta results, plain or gzipped; - is standard input."`
	Workers  int      `xor:"service" placeholder:"N" help:"How many calls the service can work on at once. Give this or --scenario."`
	Scenario string   `xor:"service" placeholder:"FILE" help:"Take the service and its gates from a scenario instead."`
	Speed    float64  `default:"1" help:"Multiplies the arrival rate: 2 is twice the traffic."`
	Timeout  duration `help:"How long callers wait. The default is ten times the recorded P99, and at least 1s."`
	P99      duration `name:"p99" help:"Give the limiters this latency target."`
	reportFlags

	Time         string   `group:"Reading" placeholder:"COLUMN" help:"When each call arrived. Usual names are found without this."`
	Duration     string   `group:"Reading" placeholder:"COLUMN" help:"How long each call took."`
	DurationUnit duration `group:"Reading" help:"Multiplies the duration column, as in 1ms, or 30ms for each token."`
	TimeUnit     duration `group:"Reading" help:"Multiplies a time column of numbers. Unix times need none."`
	TimeLayout   string   `group:"Reading" placeholder:"LAYOUT" help:"How dates are written, as a Go layout such as '02/01/2006 15:04:05'."`
	TimeIsEnd    bool     `group:"Reading" help:"The time is when each call ended."`
	SkipBad      bool     `group:"Reading" help:"Skip and count lines that cannot be read."`
}

func (c *replayCommand) Validate() error {
	switch {
	case c.Scenario != "" && c.P99 != 0:
		return errors.New("with --scenario, the target goes in that file")
	case c.Scenario == "" && (c.Workers < 1 || c.Workers > maxWorkers):
		return fmt.Errorf("describe the service with --workers, from 1 to %d, or with --scenario", maxWorkers)
	}
	return check.Range("--speed", c.Speed, 1e-6, 1e6)
}

func (c *replayCommand) Run(ctx context.Context, std streams) error {
	defer debug.SetGCPercent(debug.SetGCPercent(replayGC))
	name, in := "standard input", std.in
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer file.Close()
		name, in = filepath.Base(c.File), file
	}
	r, err := untilInterrupted(ctx, func() (*report.Report, error) { return c.replay(name, in) })
	if err != nil {
		return err
	}
	return c.write(r, std.out)
}

func (c *replayCommand) replay(name string, in io.Reader) (*report.Report, error) {
	calls, err := trace.NewReader(in, trace.Config{
		Time: c.Time, Duration: c.Duration, TimeUnit: time.Duration(c.TimeUnit), DurationUnit: time.Duration(c.DurationUnit),
		TimeLayout: c.TimeLayout, TimeIsEnd: c.TimeIsEnd, Speed: c.Speed, SkipBad: c.SkipBad,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	f, err := c.service(calls)
	if err != nil {
		return nil, err
	}
	f.Timeout = cmp.Or(time.Duration(c.Timeout), f.Timeout)
	f.Name, f.About = name, fmt.Sprintf("Replayed at %g× speed against %s, with a timeout of %s.", c.Speed, f.Name, display.Duration(f.Timeout))
	r, err := report.Compare(f, sim.Options{Seed: c.Seed, Calls: calls.Calls()})
	if err := cmp.Or(calls.Err(), err); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r.Notes = calls.Notes()
	return r, nil
}

func (c *replayCommand) service(calls *trace.Reader) (scenario.File, error) {
	if c.Scenario != "" {
		return openScenario(c.Scenario)
	}
	mean, p99 := calls.Durations()
	backend := sim.Backend{Workers: c.Workers, Service: []sim.Class{{Share: 1, Mean: min(max(mean, time.Microsecond), time.Hour)}}}
	s := sim.Scenario{
		Name:    fmt.Sprint("a pool of ", c.Workers),
		Timeout: max(time.Duration(display.Round(patience*float64(p99), 1)), time.Second),
		Phases:  []sim.Phase{{Length: time.Second, Backends: []sim.Backend{backend}}},
	}
	return scenario.Of(s, adaptive.Config{Target: adaptive.Target{P99: time.Duration(c.P99)}}), nil
}
