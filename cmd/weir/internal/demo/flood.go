package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/rig"
)

// Connections is the size of the shop's database pool.
const Connections = 8

// whyPath is where a protected server gives its limiter's explanation.
const whyPath = "/why"

// A Route is one kind of call to the shop.
type Route struct {
	Pattern string
	// Query is how long it needs a connection, if it does.
	Query time.Duration
	// Calm and Flood are its calls a second, before and during the flood.
	Calm, Flood float64
}

// Routes are the shop's. The one with no query comes first, and reports last.
var Routes = []Route{
	{"GET /items/{id}", 0, 300, 300},
	{"GET /orders/{id}", 7 * time.Millisecond, 150, 150},
	{"GET /reports/{id}", 200 * time.Millisecond, 12, 100},
}

// Needs says in words what a call needs.
func (r Route) Needs() string {
	if r.Query == 0 {
		return "no database"
	}
	return fmt.Sprint(r.Query, " query")
}

// RoomForReports is the share of the flood that fits beside the other routes' calls.
func RoomForReports() float64 {
	reports, free := Routes[len(Routes)-1], float64(Connections)
	for _, r := range Routes[:len(Routes)-1] {
		free -= r.Flood * r.Query.Seconds()
	}
	return free / (reports.Flood * reports.Query.Seconds())
}

func shop() http.Handler {
	mux, database := http.NewServeMux(), make(rig.Workers, Connections)
	for _, route := range Routes {
		mux.Handle(route.Pattern, rig.Handler(func() {
			if route.Query > 0 {
				database.Use(route.Query)
			}
		}))
	}
	return mux
}

// A Flood is how each of Routes fared while reports flooded the shop.
type Flood struct {
	Without, With []rig.Result
	// Explanation is the limiter's own, as the flood ended.
	Explanation string
}

// Starved reports whether calls that wait for nothing were lost with no limiter,
// which only a busy machine can cause.
func (f Flood) Starved() bool { return f.Without[0].Share(rig.Served) < 0.95 }

// Flood floods two shops side by side, one without weir and one with it on its
// defaults. They only wait, so they take nothing from each other.
func (p Plan) Flood(ctx context.Context) (Flood, error) {
	var f Flood
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		f.Without, _, err = p.flood(ctx, false)
		return err
	})
	both.Go(func() (err error) {
		f.With, f.Explanation, err = p.flood(ctx, true)
		return err
	})
	err := both.Wait()
	return f, err
}

func (p Plan) flood(ctx context.Context, protected bool) (results []rig.Result, explanation string, err error) {
	server, err := rig.Start(ctx, spec{Shop: true, Protected: protected}, 1, p.Args...)
	if err != nil {
		return nil, "", err
	}
	defer server.Stop()
	var routes []rig.Route
	for _, r := range Routes {
		path := strings.NewReplacer("GET ", "", "{id}", "42").Replace(r.Pattern)
		routes = append(routes, rig.Route{Path: path, Phases: []rig.Phase{{Rate: r.Calm, Length: p.Calm}, {Rate: r.Flood, Length: p.Overload}}})
	}
	for _, phases := range rig.OfferRoutes(ctx, server.Addr, 1, p.Timeout, routes) {
		results = append(results, phases[1])
	}
	if protected {
		explanation, err = get(ctx, "http://"+server.Addr+whyPath)
	}
	return results, explanation, cmp.Or(ctx.Err(), err)
}

func get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}
