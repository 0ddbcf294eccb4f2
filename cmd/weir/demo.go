package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/weir/weir/cmd/weir/internal/demo"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/rig"
)

type demoCommand struct {
	Serve bool `hidden:"" help:"Be the server that the demo overloads."`
}

// The plans are long enough for an unprotected server to collapse, and keep the
// whole demo under 40 s.
var (
	serveDemo = []string{"demo", "--serve"}
	floodPlan = demo.Plan{Calm: 3 * time.Second, Overload: 9 * time.Second, Timeout: time.Second, Args: serveDemo}
	demoPlan  = demo.Plan{Measure: time.Second, Calm: time.Second, Overload: 4 * time.Second, Timeout: 500 * time.Millisecond, Args: serveDemo}
)

const starved = "\n  Warning: this machine was too busy for these figures to mean much. Run the demo again when it is idle."

func (c demoCommand) Run(ctx context.Context, std streams) error {
	if c.Serve {
		return demo.Serve()
	}
	length := floodPlan.Calm + floodPlan.Overload + floodPlan.Timeout + time.Duration(len(demo.Cases))*demoPlan.Length()
	fmt.Fprintf(std.out, "Overloading real HTTP servers on loopback. weir runs on its defaults. This takes about %.0f s.\n", length.Seconds())
	fmt.Fprintf(std.out, "\nReport flood: orders and reports share %d database connections. Callers give up after %v.\n", demo.Connections, floodPlan.Timeout)
	fmt.Fprintf(std.err, "  %v of calm, then %v of too many reports ...\n", floodPlan.Calm, floodPlan.Overload)
	flood, err := floodPlan.Flood(ctx)
	if err != nil {
		return err
	}
	if printFlood(std.out, flood); flood.Starved() {
		fmt.Fprintln(std.out, starved)
	}

	fmt.Fprintf(std.out, "\nThe next two servers get %d times what they can serve, for %v. Callers give up after %v.\n", demo.Overload, demoPlan.Overload, demoPlan.Timeout)
	for _, server := range demo.Cases {
		fmt.Fprintf(std.out, "\n%s: %s\n", server.Name, server.Description)
		result, err := demoPlan.Compare(ctx, server, func(step string) { fmt.Fprintf(std.err, "  %s ...\n", step) })
		if err != nil {
			return err
		}
		if printComparison(std.out, result); server.Starved(result) {
			fmt.Fprintln(std.out, starved)
		}
	}
	return nil
}

func printFlood(out io.Writer, f demo.Flood) {
	rows := [][]string{{"  route", "needs", "calls/s", "served without weir", "median", "served with weir", "median"}}
	for i, route := range demo.Routes {
		row := []string{"  " + route.Pattern, route.Needs(), display.Count(route.Flood)}
		for _, r := range []rig.Result{f.Without[i], f.With[i]} {
			median := "-"
			if r.Answers[rig.Served] > 0 {
				median = display.Duration(r.P50())
			}
			row = append(row, display.Percent(r.Share(rig.Served)), median)
		}
		rows = append(rows, row)
	}
	fmt.Fprintln(out)
	display.Table(out, 2, rows)
	fmt.Fprintf(out, "\n  The database has room for %s of these reports.\n", display.Percent(demo.RoomForReports()))
	if f.Explanation != "" {
		fmt.Fprintf(out, "  weir was told nothing about the routes, and says: %s\n", f.Explanation)
	}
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
