package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/weir/weir/internal/demo"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/rig"
)

type demoCommand struct {
	Serve bool `hidden:"" help:"Be the server that the demo overloads."`
}

// demoPlan is long enough for an unprotected server to collapse, and keeps the
// whole demo under 25 s.
var demoPlan = demo.Plan{
	Measure:  time.Second,
	Calm:     time.Second,
	Overload: 4 * time.Second,
	Timeout:  500 * time.Millisecond,
	Args:     []string{"demo", "--serve"},
}

func (c demoCommand) Run(ctx context.Context, std streams) error {
	if c.Serve {
		return demo.Serve()
	}
	fmt.Fprintf(std.out, "Sending real HTTP servers on loopback %d times what they can serve, for %v.\n", demo.Overload, demoPlan.Overload)
	fmt.Fprintf(std.out, "Callers give up after %v. weir runs on its defaults. This takes about %.0f s.\n",
		demoPlan.Timeout, float64(len(demo.Cases))*demoPlan.Length().Seconds())
	for _, server := range demo.Cases {
		fmt.Fprintf(std.out, "\n%s: %s\n", server.Name, server.Description)
		result, err := demoPlan.Compare(ctx, server, func(step string) { fmt.Fprintf(std.err, "  %s ...\n", step) })
		if err != nil {
			return err
		}
		printComparison(std.out, result)
	}
	return nil
}

func printComparison(out io.Writer, c demo.Comparison) {
	row := func(name string, cell func(rig.Result) string) []string {
		return []string{"  " + name, cell(c.Without), cell(c.With)}
	}
	share := func(a rig.Answer) func(rig.Result) string {
		return func(r rig.Result) string { return display.Percent(r.Share(a)) }
	}
	fmt.Fprintln(out)
	display.Table(out, 1, [][]string{
		{"  capacity " + display.Count(c.Capacity) + " calls/s", "without weir", "with weir"},
		row("served in time, per second", func(r rig.Result) string { return display.Count(r.Goodput()) }),
		row("goodput, of capacity", func(r rig.Result) string { return display.Percent(r.Goodput() / c.Capacity) }),
		row("p99 of served calls", func(r rig.Result) string { return display.Duration(r.P99()) }),
		row("rejected at once", share(rig.Refused)),
		row("timed out", share(rig.Lost)),
	})
}
