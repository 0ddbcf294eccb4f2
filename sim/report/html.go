package report

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
)

// More would make the page slow, and could not be told apart.
const drawnResources, drawnPhases, listedDecisions = 32, 200, 500

// page holds the template, and uPlot 1.6.32 with its licence.
//
//go:embed page
var page embed.FS

func asset[T ~string](name string) (T, error) {
	text, err := page.ReadFile("page/" + name)
	return T(text), err
}

// What the page's script draws. Times are seconds from the start of the run.
type (
	charts struct {
		Rows    []chartRow `json:"rows"`
		Subject int        `json:"subject"`
		Length  float64    `json:"length"` // for which calls arrived
		Phases  []phase    `json:"phases"`
		P90     float64    `json:"p90"`
		P99     float64    `json:"p99"`
	}
	phase struct {
		Name  string  `json:"name"`
		Load  string  `json:"load"`
		Start float64 `json:"start"`
	}
	chartRow struct {
		part
		Cuts      [][]string `json:"cuts"`
		Decisions []decision `json:"decisions"`
		Unlisted  int        `json:"unlisted"` // decisions
		Tiers     []part     `json:"tiers"`
		Resources []part     `json:"resources"`
		Routes    []part     `json:"routes"`
	}
	// A part is a run, or one of its tiers, resources or routes.
	part struct {
		Name    string              `json:"name"`
		Summary string              `json:"summary"`
		Series  map[string][]figure `json:"series"`
		Full    [][2]float64        `json:"full,omitempty"`
	}
)

// WriteHTML writes one page with the verdict, the charts and the tables. It holds
// all that it needs, so it opens offline.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("report.html").
		Funcs(template.FuncMap{"script": asset[template.JS], "style": asset[template.CSS]}).
		ParseFS(page, "page/report.html")
	if err != nil {
		return err
	}
	c := charts{Subject: r.written, Length: r.Rows[0].Length.Seconds(), P90: millis(r.Target.P90), P99: millis(r.Target.P99)}
	if phases := r.Rows[0].Phases; len(phases) > 1 && len(phases) <= drawnPhases {
		for i, p := range phases {
			i %= len(r.phases)
			c.Phases = append(c.Phases, phase{cmp.Or(p.Name, fmt.Sprint("phase ", i+1)), load(r.phases[i]), p.Start.Seconds()})
		}
	}
	routes, _ := r.mainRoutes(shownRoutes)
	for _, row := range r.Rows {
		if row.Name != oracle {
			c.Rows = append(c.Rows, row.charts(routes))
		}
	}
	return t.Execute(w, struct {
		*Report
		Extent  string
		Verdict verdict
		Tables  []table
		Legend  []string
		Charts  charts
	}{r, r.extent(), r.verdict(), r.tables(), r.legend(), c})
}

// load describes a phase's traffic in a few characters, unless that is given by route.
func load(p sim.Phase) string {
	var parts []string
	if p.RampTo > 0 {
		parts = append(parts, display.Count(p.Rate)+" to "+display.Count(p.RampTo)+"/s")
	} else if p.Rate > 0 {
		parts = append(parts, display.Count(p.Rate)+"/s")
	}
	if p.Callers > 0 {
		parts = append(parts, count(p.Callers)+" callers")
	}
	return strings.Join(parts, " and ")
}

type figures = map[string]figure

func seriesOf(points []sim.Point, at func(sim.Point) figures) map[string][]figure {
	series := map[string][]figure{}
	for _, p := range points {
		for name, value := range at(p) {
			series[name] = append(series[name], value)
		}
	}
	return series
}

func (r Row) charts(routes []string) chartRow {
	points, decisions := r.points(), r.decisions()
	c := chartRow{Cuts: cuts(points), Decisions: decisions[:min(len(decisions), listedDecisions)]}
	c.Unlisted = len(decisions) - len(c.Decisions)
	for _, causes := range c.Cuts {
		for i, cause := range causes {
			causes[i] = explain(cause)
		}
	}
	c.Name, c.Summary = r.Name, fmt.Sprintf("loss %s, goodput %s, P99 %s", percent(r.Loss, r.Ideal), percent(r.Goodput, r.Ideal), durationIf(r.Served > 0, r.P99))
	c.Series = seriesOf(points, func(p sim.Point) figures {
		all := figures{}
		for _, column := range slices.Concat(columns, counts) {
			all[column.name] = column.of(p)
		}
		return all
	})
	for i, t := range r.Tiers {
		if len(r.Tiers) > 1 {
			c.Tiers = append(c.Tiers, part{Name: t.Name, Summary: rejected(t.Rejected, t.Offered), Series: seriesOf(points, func(p sim.Point) figures {
				t := p.Tiers[i]
				return figures{"offered": figure(t.Offered), "rejected": figure(t.Rejected), "in_flight": figure(t.InFlight), "limit": limit(t.Limit)}
			})})
		}
	}
	resources := r.namedResources()
	for _, i := range resources[:min(len(resources), drawnResources)] {
		c.Resources = append(c.Resources, r.resourceChart(points, i))
	}
	for _, name := range routes {
		if i := r.routeIndex(name); i >= 0 {
			c.Routes = append(c.Routes, r.routeChart(points, i))
		}
	}
	return c
}

func rejected(n, of int) string { return "rejected " + display.Percent(share(n, of)) }

func (r Row) resourceChart(points []sim.Point, i int) part {
	full := r.full(i)
	chart := part{Name: r.Resources[i].Name, Summary: "never full", Series: seriesOf(points, func(p sim.Point) figures {
		resource := p.Resources[i]
		return figures{"workers": limit(resource.Workers), "busy": figure(display.Round(resource.Busy, 4)), "waiting": figure(resource.Waiting)}
	})}
	for _, s := range full {
		chart.Full = append(chart.Full, [2]float64{s.from.Seconds(), s.to.Seconds()})
	}
	if full != nil {
		chart.Summary = "full " + describeStretches(full)
	}
	return chart
}

func (r Row) routeChart(points []sim.Point, i int) part {
	route := r.Routes[i]
	summary := fmt.Sprintf("loss %s, %s", percent(route.Loss, route.Ideal), rejected(route.Rejected, route.Offered))
	return part{Name: route.Name, Summary: summary, Series: seriesOf(points, func(p sim.Point) figures {
		route := p.Routes[i]
		return figures{
			"offered": figure(route.Offered), "served": figure(route.Served), "rejected": figure(route.Rejected),
			"timed_out": figure(route.TimedOut), "failed": figure(route.Failed), "in_flight": figure(route.InFlight),
			"limit": limit(route.Limit), "mean_ms": known(route.Served > 0, display.Round(millis(route.Mean), 4)),
		}
	})}
}
