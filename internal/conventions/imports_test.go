package conventions

import (
	"os/exec"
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

func TestMiddlewareKnowsNoParticularGate(t *testing.T) {
	for _, pkg := range list(t, "-deps", "./middleware/httplimit", "./middleware/grpclimit") {
		assert.NotRegexp(t, "^"+module+"/(adaptive|ratelimit|guard)", pkg)
	}
}
