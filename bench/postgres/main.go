//go:build unix

// Command postgres protects programs that use a real PostgreSQL, which it starts.
// Each comparison takes under a minute.
//
//	go run ./postgres          # an API of four routes, through four kinds of trouble
//	go run ./postgres -jobs    # a batch of jobs, beside hand-set numbers of workers
//
// Loss is the share of the calls that a route is entitled to, by max-min fairness
// on the pool, which were refused, timed out or late. Late is twice the idle
// latency, and never less than 25 ms over it. weir and failsafe-go run on their
// defaults around the whole router. The semaphore guards only the reports.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/weir/weir/internal/rig"
)

var (
	jobs   = flag.Bool("jobs", false, "compare ways to work through jobs, not to protect an API")
	length = flag.Duration("length", 20*time.Second, "how long each trouble lasts; jobs are measured for a quarter of it")
	only   = flag.String("only", "", "a pattern for the play/contender pairs to run, such as flood/(weir|sem)")
	seed   = flag.Uint64("seed", 1, "picks the arrivals")
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	if rig.Started() {
		return rig.Serve(api.build)
	}
	flag.Parse()
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	db, err := startDatabase()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.stop()) }()
	if *jobs {
		return compareJobs(ctx, os.Stdout, db, *length/4)
	}
	return compareRoutes(ctx, os.Stdout, db, schedule{*length / 4, *length, *seed}, chosen)
}
