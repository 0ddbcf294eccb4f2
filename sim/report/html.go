package report

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/display"
)

// clearLead is more loss than usually separates two seeds.
const clearLead = 0.005

// page holds the template, and uPlot 1.6.32 with its licence.
//
//go:embed page
var page embed.FS

func asset[T ~string](name string) (T, error) {
	text, err := page.ReadFile("page/" + name)
	return T(text), err
}

// charts is what the page's script draws.
type charts struct {
	Rows    []chartRow            `json:"rows"`
	P90     float64               `json:"p90"`
	P99     float64               `json:"p99"`
	Reasons map[weir.Cause]string `json:"reasons"`
}

type chartRow struct {
	Name    string              `json:"name"`
	Summary string              `json:"summary"`
	Series  map[string][]figure `json:"series"`
	Cuts    [][]string          `json:"cuts"`
}

// WriteHTML writes one page with the tables and each contender's charts. It
// holds all that it needs, so it opens offline.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("report.html").
		Funcs(template.FuncMap{"script": asset[template.JS], "style": asset[template.CSS]}).
		ParseFS(page, "page/report.html")
	if err != nil {
		return err
	}
	c := charts{P90: millis(r.Target.P90), P99: millis(r.Target.P99), Reasons: reasons}
	for _, row := range r.Rows {
		series := map[string][]figure{}
		for _, column := range columns {
			series[column.name] = make([]figure, len(row.Series))
			for i, p := range row.Series {
				series[column.name][i] = column.of(p)
			}
		}
		summary := fmt.Sprintf("loss %s, goodput %s, P99 %s", percent(row.ofIdeal(row.Loss)), percent(row.ofIdeal(row.Goodput)), percentile(row.Summary, row.P99))
		if row.Name != oracle {
			c.Rows = append(c.Rows, chartRow{row.Name, summary, series, cuts(row.Series)})
		}
	}
	return t.Execute(w, struct {
		*Report
		Extent, Verdict string
		Tables          []table
		Legend          []string
		Charts          charts
	}{r, r.extent(), r.verdict(), r.tables(), r.legend(), c})
}

func (r *Report) verdict() string {
	if r.Rows[0].Ideal == 0 {
		return nothingToServe
	}
	limiters := slices.DeleteFunc(slices.Clone(r.Rows[1:]), func(row Row) bool { return row.Name == oracle })
	best := slices.MinFunc(limiters, func(a, b Row) int { return cmp.Compare(a.Loss, b.Loss) })
	text := fmt.Sprintf("With no limiter the loss is %s. With the default, auto, it is %s.", display.Percent(r.Rows[0].Loss), display.Percent(limiters[0].Loss))
	if best.Loss < limiters[0].Loss-clearLead {
		text += fmt.Sprintf(" Here %s does best, with %s.", best.Name, display.Percent(best.Loss))
	}
	return text
}
