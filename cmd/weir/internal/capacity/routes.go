package capacity

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/display"
)

// Name is the target's method and path, as a route is named.
func (t Target) Name() string {
	u, _ := url.Parse(t.URL) // it has been checked
	return fmt.Sprintf("%s %.80s", cmp.Or(t.Method, http.MethodGet), u.RequestURI())
}

// Scenario returns the text of a scenario file with a route for each target and a
// resource for each bottleneck. Each route in turn is sent twice its limit.
func (s *Service) Scenario() []byte {
	var resources, routes, phases strings.Builder
	var timeout, unit time.Duration
	var names []string
	for i, t := range s.Targets {
		name := t.Name()
		if slices.Contains(names, name) { // as on another host
			name = fmt.Sprintf("%s (%d)", name, i+1)
		}
		names, timeout, unit = append(names, name), max(timeout, t.Result.Timeout), max(unit, t.Model().phaseUnit())
	}
	fmt.Fprintf(&phases, "  - {name: calm, for: %s}\n", display.Duration(unit))
	for n, members := range s.Bottlenecks {
		// The route that holds the bottleneck for most of its time shows best how big it is.
		var models []Model
		for _, i := range members {
			models = append(models, s.Targets[i].Model())
		}
		narrowest := slices.MinFunc(models, func(a, b Model) int { return a.Workers - b.Workers })
		fmt.Fprintf(&resources, "  - {name: bottleneck %d, workers: %d", n+1, narrowest.Workers)
		if narrowest.Sharing {
			fmt.Fprintf(&resources, ", sharing: true, contention: %v", narrowest.Contention)
		}
		resources.WriteString("}\n")

		for j, i := range members {
			work := models[j].Service[0]
			held := max(time.Duration(display.Round(float64(narrowest.Workers)/s.Targets[i].Limit*float64(time.Second), 3)), time.Microsecond)
			rate := func(load float64) spelling.Rate { return roundRate(load * s.Targets[i].Limit) }
			calm := rate(calmLoad / float64(len(members)))
			fmt.Fprintf(&routes, "  - name: %q\n    rate: %v\n    steps:\n      - {resource: bottleneck %d, service: {mean: %v, sigma: %v}}\n", names[i], calm, n+1, held, work.Sigma)
			if rest := (work.Mean + models[j].Network - held).Round(10 * time.Microsecond); rest > 0 {
				fmt.Fprintf(&routes, "      - {service: {mean: %v, sigma: %v}}\n", rest, work.Sigma)
			}
			fmt.Fprintf(&phases, "  - {name: %q, for: %s, rates: {%q: %v}}\n", names[i]+" floods", display.Duration(3*unit), names[i], rate(floodLoad))
			fmt.Fprintf(&phases, "  - {name: calm, for: %s, rates: {%q: %v}}\n", display.Duration(unit), names[i], calm)
		}
	}
	return fmt.Appendf(nil, "version: 1\nabout: Each measured route in turn meets twice its limit.\ntimeout: %v\nresources:\n%sroutes:\n%sphases:\n%s", timeout, &resources, &routes, &phases)
}
