// Command weir shows, simulates and applies adaptive overload protection.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/internal/display"
)

// commands are the subcommands. Each has a Run method, which may take a
// context.Context that ends on an interrupt, and the streams.
type commands struct {
	Version kong.VersionFlag `help:"Print the version."`

	Sim      simCommand      `cmd:"" help:"Compare the algorithms on a simulated service."`
	Replay   replayCommand   `cmd:"" help:"Compare the algorithms on recorded traffic."`
	Tune     tuneCommand     `cmd:"" help:"Search for the settings that suit a scenario or a recording best."`
	Capacity capacityCommand `cmd:"" help:"Measure how much load a real service can take."`
	Demo     demoCommand     `cmd:"" help:"Overload a real server, without weir and with it."`
	Proxy    proxyCommand    `cmd:"" help:"Put gates in front of an HTTP service written in any language."`
}

// streams are a command's standard input, output and error.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second interrupt kills
	os.Exit(run(ctx, os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr}))
}

// run returns the exit status: 1 if the command failed, and 2 if it was misused.
func run(ctx context.Context, args []string, std streams) int {
	answered := false
	parser := kong.Must(&commands{},
		kong.Name("weir"),
		kong.Description("Keep services alive under overload."),
		kong.Writers(std.out, std.err),
		kong.Exit(func(int) { answered = true }),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(std),
		kong.Vars{"version": version()},
	)
	if len(args) == 0 {
		args = []string{"--help"}
	} else if args[0] == "help" {
		args = append(slices.Clip(args[1:]), "--help")
	}
	command, err := parser.Parse(args)
	if answered {
		return 0
	}
	if err != nil {
		parser.Errorf("%s (see weir --help)", display.Text(err.Error()))
		return 2
	}
	if err := command.Run(); err != nil {
		if text, ok := blameFlag(err, command.Flags()); ok {
			parser.Errorf("%s", text)
			return 2
		}
		parser.Errorf("%s", display.Text(err.Error()))
		return 1
	}
	return 0
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return "weir " + build.Main.Version
	}
	return "weir"
}
