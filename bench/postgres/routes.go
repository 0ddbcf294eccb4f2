//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/rig"
)

const (
	timeout = 2 * time.Second
	// unnoticed is a wait that makes no call late.
	unnoticed = 25 * time.Millisecond
	// overhead is about what a round trip and a timer's rounding add to a query.
	overhead = time.Millisecond
)

// The routes, as indexes of paths and rates.
const (
	lookups = iota
	queries
	reports
	payments
	routes
)

var paths = [routes]string{"/items/42", "/orders/42", "/reports/42", "/payments/42"}

// rates are calls a second.
type rates [routes]float64

// calm keeps two fifths of the pool busy.
var calm = rates{100, 100, 8, 15}

// A play is what follows a calm start.
type play struct {
	name   string
	stages []rates // of equal length
	slower time.Duration
	// reports is the semaphore, sized by hand for this play: as many connections
	// as leave the queries room.
	reports int64
}

var plays = []play{
	{"report flood", []rates{{100, 100, 70, 15}}, 1, 6},
	{"partner 20x slower", []rates{calm}, 20, 6},
	{"shifting mix", []rates{{250, 20, 1, 5}, {20, 200, 2, 30}, {20, 20, 12, 5}, {100, 50, 1, 100}}, 1, 6},
	{"3x everything", []rates{{300, 300, 24, 45}}, 1, 5},
}

// entitled is each route's max-min fair share of the calls that it asks for.
func (r rates) entitled() rates {
	light, heavy := r[queries]*(queryTime+overhead).Seconds(), r[reports]*(reportTime+overhead).Seconds()
	r[queries] *= min(1, max(poolSize/2, poolSize-heavy)/light)
	r[reports] *= min(1, max(poolSize/2, poolSize-light)/heavy)
	return r
}

// A schedule is how long the parts of a play last.
type schedule struct {
	calm, trouble time.Duration
	seed          uint64
}

// loss plays p against a fresh server, and returns the share of each route's
// entitlement that was refused, timed out or late after the calm start.
func (s schedule) loss(ctx context.Context, db *database, p play, contender string) (loss rates, err error) {
	var delay atomic.Int64
	delay.Store(int64(partnerTime))
	partner := httptest.NewServer(rig.Handler(func() { time.Sleep(time.Duration(delay.Load())) }))
	defer partner.Close()
	server, err := rig.Start(ctx, api{contender, p.reports, db.dir, partner.URL}, 1)
	if err != nil {
		return loss, err
	}
	defer server.Stop()

	var load []rig.Route
	for i, path := range paths {
		phases := []rig.Phase{{Rate: calm[i], Length: s.calm}}
		for _, stage := range p.stages {
			phases = append(phases, rig.Phase{Rate: stage[i], Length: s.trouble / time.Duration(len(p.stages))})
		}
		load = append(load, rig.Route{Path: path, Phases: phases})
	}
	defer time.AfterFunc(s.calm, func() { delay.Store(int64(p.slower * partnerTime)) }).Stop()
	results := rig.OfferRoutes(ctx, server.Addr, s.seed, timeout, load)

	for i, idle := range [routes]time.Duration{lookupTime, queryTime + overhead, reportTime + overhead, p.slower * partnerTime} {
		var onTime, ideal float64
		for j, stage := range p.stages {
			r := results[i][1+j]
			calls := float64(r.Answers[rig.Served] + r.Answers[rig.Refused] + r.Answers[rig.Lost])
			onTime, ideal = onTime+calls*r.Within(idle+max(idle, unnoticed)), ideal+calls*stage.entitled()[i]/stage[i]
		}
		if ideal > 0 {
			loss[i] = max(0, 1-onTime/ideal)
		}
	}
	return loss, ctx.Err()
}

// compareRoutes prints the loss of each contender in each play, where only matches
// "play/contender". The servers mostly wait, so eight run side by side.
func compareRoutes(ctx context.Context, out io.Writer, db *database, s schedule, only *regexp.Regexp) error {
	rows := make([][]string, 1+len(plays)*len(contenders))
	rows[0] = []string{"loss", "", "lookups", "queries", "reports", "payments", "mean"}
	runs, ctx := errgroup.WithContext(ctx)
	var disturbed atomic.Bool
	runs.SetLimit(2 * len(contenders))
	for i, p := range plays {
		for j, contender := range contenders {
			if !only.MatchString(p.name + "/" + contender) {
				continue
			}
			runs.Go(func() error {
				loss, err := s.loss(ctx, db, p, contender)
				if contender == noLimiter && loss[lookups] > 0.02 { // nothing in the play can delay them
					disturbed.Store(true)
				}
				row, mean := []string{p.name, contender}, 0.0
				if contender == bySemaphore {
					row[1] = fmt.Sprint(contender, " of ", p.reports)
				}
				for _, share := range loss {
					row, mean = append(row, display.Percent(share)), mean+share/routes
				}
				rows[1+i*len(contenders)+j] = append(row, display.Percent(mean))
				return err
			})
		}
	}
	if err := runs.Wait(); err != nil {
		return err
	}
	display.Table(out, 2, slices.DeleteFunc(rows, func(row []string) bool { return row == nil }))
	if disturbed.Load() {
		fmt.Fprintln(out, "\nEven unprotected lookups were late, so the machine was too busy for these figures to count. Try -only.")
	}
	return nil
}
