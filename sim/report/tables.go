package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
)

const (
	// shownRoutes keeps a table to a screen or two. The JSON has every route.
	shownRoutes = 16
	// A resource is full while fullShare of its workers are busy.
	fullShare = 0.9
	// A dip of up to maxDip intervals does not end a stretch of that, and up to
	// maxStretches are listed.
	maxDip, maxStretches = 2, 3
)

// A table's first Labels columns are words, and the rest are figures.
type table struct {
	Title  string
	Labels int
	Head   []string
	Rows   [][]string
}

func (t *table) add(cells []string, more ...string) {
	t.Rows = append(t.Rows, slices.Concat(cells, more))
}

func (t *table) drop(columns ...string) {
	for _, column := range columns {
		if i := slices.Index(t.Head, column); i >= 0 {
			t.Head = slices.Delete(t.Head, i, i+1)
			for j, row := range t.Rows {
				t.Rows[j] = slices.Delete(row, i, i+1)
			}
		}
	}
}

var (
	summaryHead    = []string{"rejected", "timed out", "failed", "p50", "p90", "p99"}
	firstEventHead = []string{"first event p50", "first event p99"}
)

const wastedHead = "wasted work"

func wasted(e sim.Effort) float64 { return float64(e.Wasted) / float64(max(e.Work, 1)) }

// nested reports whether calls make calls, so that a late refusal wastes the earlier ones.
func (r *Report) nested() bool {
	return slices.ContainsFunc(r.Rows[0].Routes, func(route sim.RouteResult) bool { return route.Nested > 0 })
}

// tables begins with the one that compares all contenders.
func (r *Report) tables() []table {
	overall := table{Labels: 1, Head: slices.Concat([]string{"", "loss", "goodput"}, summaryHead, firstEventHead, []string{wastedHead})}
	sources := table{Title: "By source", Labels: 2, Head: slices.Concat([]string{"", "", "served"}, summaryHead)}
	tiers := table{Title: "By tier", Labels: 2, Head: []string{"", "", "received", "admitted", "rejected"}}
	checks := table{Title: "Expectations", Labels: 2, Head: []string{"", "", "got"}}
	for _, row := range r.Rows {
		overall.add(slices.Concat([]string{row.Name, percent(row.Loss, row.Ideal), percent(row.Goodput, row.Ideal)}, cells(row.Summary), firstEvents(row.Effort)),
			percent(wasted(row.Effort), float64(row.Work)))
		for _, s := range row.Sources {
			sources.add([]string{row.Name, s.Name, display.Percent(share(s.Served, s.Offered))}, cells(s.Summary)...)
		}
		for _, t := range row.Tiers {
			if len(row.Tiers) > 1 {
				tiers.add([]string{row.Name, t.Name}, count(t.Offered), count(t.Offered-t.Rejected), display.Percent(share(t.Rejected, t.Offered)))
			}
		}
	}
	for _, c := range r.Checks {
		checks.add([]string{map[bool]string{true: "met", false: "MISSED"}[c.Met], c.What, c.Got})
	}
	all := slices.DeleteFunc([]table{overall, checks, r.byRoute(), sources, tiers, r.byResource()}, func(t table) bool { return len(t.Rows) == 0 })
	for i := range all {
		if !slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Failed > 0 }) {
			all[i].drop("failed")
		}
		if r.Rows[0].FirstEvent.P99+r.subject().FirstEvent.P99 == 0 {
			all[i].drop(firstEventHead...)
		}
		if !r.nested() {
			all[i].drop(wastedHead)
		}
	}
	return all
}

// pair returns the two rows that the verdict compares, or one if they are the same.
func (r *Report) pair() []Row { return []Row{r.Rows[0], r.subject()}[:min(r.written+1, 2)] }

// mainRoutes returns the names of up to most routes: those that lose the most calls,
// and then the busiest. The rest is how many others there are.
func (r *Report) mainRoutes(most int) (names []string, rest int) {
	routes := slices.DeleteFunc(slices.Clone(r.subject().Routes), func(route sim.RouteResult) bool { return route.Offered == 0 })
	if rest = max(len(routes)-most, 0); rest > 0 {
		slices.SortStableFunc(routes, func(a, b sim.RouteResult) int { return cmp.Compare(b.Offered-b.Served, a.Offered-a.Served) })
		slices.SortStableFunc(routes[most/2:], func(a, b sim.RouteResult) int { return cmp.Compare(b.Offered, a.Offered) })
		routes = routes[:most]
	}
	slices.SortStableFunc(routes, func(a, b sim.RouteResult) int { return cmp.Compare(b.Offered, a.Offered) })
	for _, route := range routes {
		names = append(names, route.Name)
	}
	return names, rest
}

func (r Row) routeIndex(name string) int {
	return slices.IndexFunc(r.Routes, func(route sim.RouteResult) bool { return route.Name == name })
}

func (r *Report) byRoute() table {
	t := table{Title: "By route", Labels: 2, Head: slices.Concat([]string{"", "", "tries", "loss"}, summaryHead, firstEventHead)}
	names, rest := r.mainRoutes(shownRoutes)
	if rest > 0 {
		t.Title = fmt.Sprintf("By route: the busiest and the worst hit, %d of %d", len(names), len(names)+rest)
	}
	for _, name := range names {
		for _, row := range r.pair() {
			if i := row.routeIndex(name); i >= 0 {
				route := row.Routes[i]
				t.add(slices.Concat([]string{name, row.Name, count(route.Offered), percent(route.Loss, route.Ideal)}, cells(route.Summary), firstEvents(route.Effort)))
			}
		}
	}
	t.drop("p90")
	return t
}

// namedResources returns the indexes of those that can fill, unless there is only
// the one backend of a plain scenario.
func (r Row) namedResources() (indexes []int) {
	for i, resource := range r.Resources {
		if resource.Name != "" && resource.Utilisation > 0 {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (r *Report) byResource() table {
	t := table{Title: "By resource", Labels: 2, Head: []string{"", "", "busy", "full"}}
	for _, i := range r.subject().namedResources() {
		for _, row := range r.pair() {
			t.add([]string{row.Resources[i].Name, row.Name, display.Percent(row.Resources[i].Utilisation), describeStretches(row.full(i))})
		}
	}
	return t
}

type stretch struct{ from, to time.Duration }

// full returns the stretches in which the i'th resource was.
func (r Row) full(i int) (stretches []stretch) {
	for _, p := range r.Series {
		resource, from := p.Resources[i], p.End-p.Length
		switch last := len(stretches) - 1; {
		case resource.Workers == 0 || resource.Busy < fullShare*float64(resource.Workers):
		case last >= 0 && from-stretches[last].to <= maxDip*r.Series[0].Length:
			stretches[last].to = p.End
		default:
			stretches = append(stretches, stretch{from, p.End})
		}
	}
	return stretches
}

func describeStretches(stretches []stretch) string {
	var texts []string
	var total time.Duration
	for _, s := range stretches {
		texts, total = append(texts, display.Duration(s.from)+" to "+display.Duration(s.to)), total+s.to-s.from
	}
	if len(texts) > maxStretches {
		return fmt.Sprintf("%s in all, from %s to %s", display.Duration(total), display.Duration(stretches[0].from), display.Duration(stretches[len(texts)-1].to))
	}
	return cmp.Or(strings.Join(texts, ", "), "never")
}

func count(n int) string { return display.Count(float64(n)) }

func percent(share, ideal float64) string {
	if ideal == 0 {
		return "-"
	}
	return display.Percent(share)
}

func cells(s sim.Summary) (cells []string) {
	for _, n := range []int{s.Rejected, s.TimedOut, s.Failed} {
		cells = append(cells, display.Percent(share(n, s.Offered)))
	}
	for _, d := range []time.Duration{s.P50, s.P90, s.P99} {
		cells = append(cells, durationIf(s.Served > 0, d))
	}
	return cells
}

func firstEvents(e sim.Effort) []string {
	return []string{durationIf(e.FirstEvent.P99 > 0, e.FirstEvent.P50), durationIf(e.FirstEvent.P99 > 0, e.FirstEvent.P99)}
}

func durationIf(known bool, d time.Duration) string {
	if !known {
		return "-"
	}
	return display.Duration(d)
}
