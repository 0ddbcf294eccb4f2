package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
	"github.com/weir/weir/sim/trace"
	"github.com/weir/weir/sim/tune"
)

type tuneCommand struct {
	File       string   `arg:"" help:"A scenario's file or built-in name. With --workers or --scenario, a recording."`
	P99        duration `name:"p99" help:"Seek the most goodput within this P99. Without it, seek the least loss."`
	Candidates int      `default:"120" help:"How many settings to try."`
	Seed       uint64   `default:"1" help:"The same seed gives the same output."`
	recordingFlags
}

func (c *tuneCommand) recorded() bool { return c.Workers != 0 || c.Scenario != "" }

func (c *tuneCommand) Validate() error {
	if reflect.DeepEqual(c.recordingFlags, recordingFlags{Speed: 1}) {
		return nil
	}
	return c.check()
}

// A tuning is the result of a search, and what to say about its input.
type tuning struct {
	tune.Result
	name, checked string
	notes         []string
}

func (c *tuneCommand) search(std streams) (t tuning, err error) {
	settings := tune.Config{P99: time.Duration(c.P99), Candidates: c.Candidates, Seed: c.Seed, Progress: progress(std.err)}
	if !c.recorded() {
		f, err := openScenario(c.File)
		if ext := filepath.Ext(c.File); err != nil && !slices.Contains([]string{"", ".yaml", ".yml"}, ext) && !errors.Is(err, fs.ErrNotExist) {
			return t, fmt.Errorf("%w. If this is a recording, give --workers", err)
		} else if err != nil {
			return t, err
		}
		t.Result, err = tune.Search(f, settings)
		t.name, t.checked = f.Name, fmt.Sprintf("On %d seeds that the search did not see:", t.Seeds)
		return t, err
	}
	err = c.read(c.File, std, adaptive.Config{}, func(f scenario.File, calls *trace.Reader) (err error) {
		if settings.Calls, err = tune.Collect(calls.Calls()); err != nil || calls.Err() != nil {
			return err
		}
		t.Result, err = tune.Search(f, settings)
		t.name, t.checked = f.Name, display.Text(f.About)+"\nOn the recording itself, of which the search saw only shuffled copies:"
		t.notes = append(c.doubts(calls, sim.Summary{}), calls.Notes()...)
		return err
	})
	return t, err
}

func (c *tuneCommand) Run(ctx context.Context, std streams) error {
	r, err := untilInterrupted(ctx, func() (tuning, error) { return c.search(std) })
	if err != nil {
		return err
	}
	for _, note := range r.notes {
		fmt.Fprintln(std.out, display.Text(note))
	}
	if r.notes != nil {
		fmt.Fprintln(std.out)
	}
	goal := "the least loss"
	if c.P99 != 0 {
		goal = "the most goodput with a P99 of at most " + display.Duration(time.Duration(c.P99))
	}
	fmt.Fprintf(std.out, "%s: tried %d settings for %s.\n%s\n\n", display.Text(r.name), r.Tried, goal, r.checked)
	display.Table(std.out, 1, [][]string{{"", "loss", "goodput", "worst p99", ""}, trialRow("default", r.Default), trialRow("best found", r.Best)})
	switch {
	case r.Better && !r.Best.Met:
		fmt.Fprint(std.out, "\nThe best found comes nearer than the default:\n")
	case r.Better:
		fmt.Fprint(std.out, "\nThe best found beats the default on this traffic:\n")
	case r.Default.Met:
		fmt.Fprint(std.out, "\nThe default is as good, so keep it. The best found was:\n")
	default:
		fmt.Fprint(std.out, "\nThe default is as near. The best found was:\n")
	}
	if err := printSettings(std.out, r.Best.Config); err != nil {
		return err
	}
	if !r.Best.Met && !r.Default.Met {
		return errors.New("no settings met the P99: the service may be too slow for it even when idle")
	}
	return nil
}

func trialRow(name string, t tune.Trial) []string {
	row := []string{name, display.Percent(t.Loss), display.Percent(t.Goodput), display.Duration(t.P99), ""}
	if !t.Met {
		row[4] = "missed"
	}
	return row
}

func printSettings(w io.Writer, c adaptive.Config) error {
	text, err := spelling.Marshal(struct{ Gates []config.Gate }{[]config.Gate{{Adaptive: &c}}})
	if err == nil {
		_, err = fmt.Fprintf(w, "\n// Go\nlimiter, err := adaptive.New(%s)\n\n# YAML, for a scenario or the proxy\n%s", display.Go(c), text)
	}
	return err
}

// progress draws a bar. In a log, where it cannot be redrawn, it does so seldom.
func progress(w io.Writer) func(total int) {
	every := 5 * time.Second
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		every = 100 * time.Millisecond
	}
	var bar *progressbar.ProgressBar
	var start sync.Once
	return func(total int) {
		start.Do(func() {
			bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription("simulating"),
				progressbar.OptionShowCount(), progressbar.OptionThrottle(every), progressbar.OptionClearOnFinish())
		})
		_ = bar.Add(1) // a bar that cannot be drawn is no reason to stop
	}
}
