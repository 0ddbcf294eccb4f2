package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/internal/demo"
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
		if err := printComparison(std.out, result); err != nil {
			return err
		}
	}
	return nil
}

func printComparison(out io.Writer, c demo.Comparison) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(name string, cell func(rig.Result) string) {
		fmt.Fprintf(table, "  %s\t%s\t%s\n", name, cell(c.Without), cell(c.With))
	}
	share := func(a rig.Answer) func(rig.Result) string {
		return func(r rig.Result) string { return fmt.Sprintf("%.0f%%", 100*r.Share(a)) }
	}
	fmt.Fprintf(table, "\n  capacity %.0f calls/s\twithout weir\twith weir\n", c.Capacity)
	row("goodput (served in time)", func(r rig.Result) string {
		return fmt.Sprintf("%.0f/s (%.0f%%)", r.Goodput(), 100*r.Goodput()/c.Capacity)
	})
	row("p99 of served calls", func(r rig.Result) string { return r.P99().Round(time.Millisecond).String() })
	row("rejected at once", share(rig.Refused))
	row("timed out", share(rig.Lost))
	return table.Flush()
}
