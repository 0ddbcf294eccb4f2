package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/report"
	"github.com/weir/weir/sim/scenario"
)

type simCommand struct {
	Scenario string `arg:"" default:"surge" help:"A built-in scenario's name, or a YAML file. The default is surge."`
	List     bool   `xor:"instead" help:"List the built-in scenarios."`
	Print    string `xor:"instead" placeholder:"NAME" help:"Print a built-in scenario's file, to start your own from."`
	reportFlags
}

// reportFlags are shared by the commands that compare the algorithms.
type reportFlags struct {
	Seed   uint64 `default:"1" help:"The same seed gives the same output."`
	JSON   bool   `help:"Print JSON instead of tables."`
	Report string `placeholder:"FILE" help:"Write an HTML page of charts, which opens offline."`
	CSV    string `placeholder:"FILE" help:"Write the time series."`
}

func (c *simCommand) Run(ctx context.Context, std streams) error {
	switch {
	case c.List:
		return listScenarios(std.out)
	case c.Print != "":
		text, err := scenario.Text(c.Print)
		if err == nil {
			_, err = std.out.Write(text)
		}
		return err
	}
	f, err := openScenario(c.Scenario)
	if err != nil {
		return err
	}
	r, err := untilInterrupted(ctx, func() (*report.Report, error) { return report.Compare(f, sim.Options{Seed: c.Seed}) })
	if err != nil {
		return err
	}
	return c.write(r, std.out)
}

func listScenarios(w io.Writer) error {
	var rows [][]string
	for _, name := range scenario.Names() {
		f, err := scenario.Builtin(name)
		if err != nil {
			return err
		}
		rows = append(rows, []string{name, f.About})
	}
	display.Table(w, 2, rows)
	return nil
}

// openScenario takes a bare word for a built-in scenario, unless only a file has that name.
func openScenario(name string) (scenario.File, error) {
	if strings.ContainsAny(name, `./\`) {
		return scenario.Load(name)
	}
	f, err := scenario.Builtin(name)
	if _, missing := os.Stat(name); err != nil && missing == nil {
		return scenario.Load(name)
	}
	return f, err
}

// write prints the results first, so that they outlive a file that cannot be written.
func (c reportFlags) write(r *report.Report, out io.Writer) error {
	show := r.WriteText
	if c.JSON {
		show = r.WriteJSON
	}
	err := cmp.Or(show(out), writeFile(c.Report, r.WriteHTML), writeFile(c.CSV, r.WriteCSV))
	if err == nil && !r.Met() {
		return errors.New("the scenario's expectations were not met")
	}
	return err
}

// writeFile does nothing if no path is given.
func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}

// untilInterrupted abandons work that only computes or reads, since the process then ends.
func untilInterrupted[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, errors.New("interrupted")
	}
}
