//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/display"
)

// handSet are the numbers of workers to try. The pool has room for the most.
var handSet = []int{1, 2, 4, 8, 16, 32, 64}

// hotRows is how many rows the jobs that lock fight over.
const hotRows = 4

// A job is the nth of a batch.
type job func(ctx context.Context, db *pgxpool.Pool, n int) error

var batches = []struct {
	name string
	do   job
}{
	{"uniform", func(ctx context.Context, db *pgxpool.Pool, _ int) error {
		return compute(ctx, db, 5000, 4*time.Millisecond)
	}},
	{"mixed", func(ctx context.Context, db *pgxpool.Pool, n int) error {
		if n%10 == 0 {
			return compute(ctx, db, 60_000, 30*time.Millisecond)
		}
		return compute(ctx, db, 500, time.Millisecond)
	}},
	{"lock contention", func(ctx context.Context, db *pgxpool.Pool, n int) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			row := (n * n >> 7) % hotRows // in no order, so that jobs collide
			_, err := tx.Exec(ctx, "update accounts set balance = balance + 1 where id = $1", row)
			if err == nil {
				_, err = tx.Exec(ctx, "select pg_sleep(0.001)")
			}
			return err
		})
	}},
}

// compute has the database add up rows, and wait as it would for a disk.
func compute(ctx context.Context, db *pgxpool.Pool, rows int, wait time.Duration) error {
	_, err := db.Exec(ctx, "select sum(n), pg_sleep($2) from generate_series(1, $1::int) n", rows, wait.Seconds())
	return err
}

// A runner works through jobs.
type runner func(ctx context.Context, jobs iter.Seq[int], do func(context.Context, int) error) error

func workers(n int) runner {
	return func(ctx context.Context, jobs iter.Seq[int], do func(context.Context, int) error) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(n)
		for job := range jobs {
			group.Go(func() error { return do(ctx, job) })
		}
		return group.Wait()
	}
}

// each starts from a new limiter, set as the manual says for a consumer, which is told no number.
func each(ctx context.Context, jobs iter.Seq[int], do func(context.Context, int) error) error {
	limiter, err := adaptive.New(adaptive.Config{Queue: adaptive.Queue{Backpressure: true}})
	if err != nil {
		return err
	}
	return weir.Each(ctx, limiter, weir.Request{}, jobs, do)
}

// A pace is how a runner did.
type pace struct {
	perSecond float64
	atOnce    float64 // the mean number of jobs under way
}

// measure feeds run with jobs for the given time, and counts to the end of the last.
func measure(ctx context.Context, db *pgxpool.Pool, do job, run runner, length time.Duration) (pace, error) {
	if _, err := db.Exec(ctx, "vacuum full accounts"); err != nil { // or earlier runs' dead rows would slow this one
		return pace{}, err
	}
	var done, busy atomic.Int64
	start := time.Now()
	err := run(ctx, func(yield func(int) bool) {
		for n := 0; time.Since(start) < length && ctx.Err() == nil; n++ {
			if !yield(n) {
				return
			}
		}
	}, func(ctx context.Context, n int) error {
		began := time.Now()
		err := do(ctx, db, n)
		done.Add(1)
		busy.Add(int64(time.Since(began)))
		return err
	})
	took := time.Since(start)
	return pace{float64(done.Load()) / took.Seconds(), float64(busy.Load()) / float64(took)}, err
}

// compareJobs tries each number of workers briefly. It then gives the best a fresh
// run of the given length, since the best of several brief ones was also lucky, and
// weir.Each the same.
func compareJobs(ctx context.Context, out io.Writer, db *database, length time.Duration) error {
	pool, err := connect(ctx, db.dir, handSet[len(handSet)-1])
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, fmt.Sprintf("create table accounts as select generate_series(0, %d) id, 0 balance", hotRows-1)); err != nil {
		return err
	}
	rows := [][]string{{"jobs a second, with workers:"}}
	for _, n := range handSet {
		rows[0] = append(rows[0], strconv.Itoa(n))
	}
	rows[0] = append(rows[0], "best again", "weir.Each", "of best", "at once")
	for _, batch := range batches {
		row, best, most := []string{batch.name}, handSet[0], 0.0
		for _, n := range handSet {
			p, err := measure(ctx, pool, batch.do, workers(n), length/6)
			if err != nil {
				return err
			}
			if row = append(row, display.Count(p.perSecond)); p.perSecond > most {
				best, most = n, p.perSecond
			}
		}
		byHand, err := measure(ctx, pool, batch.do, workers(best), length)
		if err != nil {
			return err
		}
		found, err := measure(ctx, pool, batch.do, each, length)
		if err != nil {
			return err
		}
		rows = append(rows, append(row, display.Count(byHand.perSecond), display.Count(found.perSecond),
			display.Percent(found.perSecond/byHand.perSecond), display.Count(found.atOnce)))
	}
	display.Table(out, 1, rows)
	return nil
}
