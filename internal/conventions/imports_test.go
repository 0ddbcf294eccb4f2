package conventions

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
)

const (
	module = "github.com/weir/weir"
	ewma   = "github.com/VividCortex/ewma"
	// root is the module's folder, from this one.
	root = "../.."
)

// list returns the distinct words that go list prints in the module's folder.
func list(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command(testkit.Program(t, "go"), append([]string{"list"}, args...)...)
	var complaint strings.Builder
	cmd.Dir, cmd.Stderr = root, &complaint
	out, err := cmd.Output()
	require.NoError(t, err, complaint.String())
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
}

func TestTheCoreLinksOnlyTheStandardLibraryAndEWMA(t *testing.T) {
	for _, pkg := range []string{".", "./adaptive", "./aimd", "./gradient", "./vegas", "./middleware/httplimit"} {
		modules := list(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", pkg)
		assert.Contains(t, modules, module, pkg)
		assert.Subset(t, []string{module, ewma}, modules, pkg)
	}
}

func TestLargeLibrariesComeOnlyWithThePackagesThatNeedThem(t *testing.T) {
	users := map[string][]string{
		"google.golang.org/grpc":              {"grpclimit", "grpcbudget"},
		"github.com/redis/go-redis/v9":        {"redisquota", "rediscache"},
		"github.com/prometheus/client_golang": {"promlimit"},
		"go.opentelemetry.io/otel":            {"otellimit"},
	}
	found := map[string][]string{}
	for _, pair := range list(t, "-f", "{{range .Deps}}{{$.Name}}>{{.}} {{end}}", ".", "./adaptive", "./admin", "./guard/...", "./middleware/...", "./ratelimit/...", "./sim/...") {
		name, dependency, _ := strings.Cut(pair, ">")
		for library := range users {
			if strings.HasPrefix(dependency, library) && !slices.Contains(found[library], name) {
				found[library] = append(found[library], name)
			}
		}
	}
	for library, want := range users {
		assert.ElementsMatch(t, want, found[library], library)
	}
}

type layer struct{ name, packages string }

// layers lists the module's packages from the top down, as docs/architecture.md does.
// A package is in the first layer that it matches.
var layers = []layer{
	{"programs", `cmd/.*|examples/.*|deploy|internal/(conventions|rig|testkit.*)`},
	{"simulation", `sim(/.*)?|internal/display`},
	{"operating", `admin|middleware/(promlimit|otellimit)|internal/(config|measure|tunable)`},
	{"middleware", `middleware/.*`},
	{"gates", `adaptive|aimd|gradient|vegas|ratelimit(/.*)?|guard/.*`},
	{"parts", `internal/.*`},
}

// layerOf counts from the top.
func layerOf(t *testing.T, pkg string) int {
	i := slices.IndexFunc(layers, func(l layer) bool {
		return regexp.MustCompile("^(" + l.packages + ")$").MatchString(pkg)
	})
	require.NotEqual(t, -1, i, "%s needs a place in layers and in docs/architecture.md", pkg)
	return i
}

func TestImportsRunDownwards(t *testing.T) {
	imports := 0
	for _, pair := range list(t, "-f", "{{range .Imports}}{{$.ImportPath}}>{{.}} {{end}}", "./...") {
		from, to, _ := strings.Cut(pair, ">")
		to, ours := strings.CutPrefix(to, module+"/")
		if !ours {
			continue
		}
		imports++
		if from == module {
			assert.Contains(t, []string{"internal/check", "internal/record", "internal/ticket"}, to, "package weir is at the bottom")
			continue
		}
		from = strings.TrimPrefix(from, module+"/")
		above, below := layerOf(t, from), layerOf(t, to)
		assert.LessOrEqual(t, above, below, "%s (%s) imports %s (%s)", from, layers[above].name, to, layers[below].name)
		if strings.HasPrefix(to, "internal/testkit") {
			assert.Contains(t, from, "internal/testkit", "only tests may import %s", to)
		}
	}
	assert.Positive(t, imports)
}

func TestMiddlewareKnowsNoParticularGate(t *testing.T) {
	for _, pkg := range list(t, "-deps", "./middleware/httplimit", "./middleware/grpclimit") {
		assert.NotRegexp(t, "^"+module+"/(adaptive|ratelimit|guard)", pkg)
	}
}
