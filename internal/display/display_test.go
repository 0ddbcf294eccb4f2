package display_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/vegas"
)

func TestFiguresKeepTheDigitsThatMatter(t *testing.T) {
	for d, want := range map[time.Duration]string{0: "0s", 12_345_678: "12.3ms", 999_900_000: "1s", 10 * time.Minute: "10m", 3_436_400_000_000: "57m16s", 2 * time.Hour: "2h"} {
		assert.Equal(t, want, display.Duration(d))
	}
	for n, want := range map[float64]string{0: "0", 6.6666: "6.67", 99.99: "100", 1234567.8: "1,234,568"} {
		assert.Equal(t, want, display.Count(n))
	}
}

func TestTableAlignsWordsLeftAndFiguresRight(t *testing.T) {
	var out strings.Builder
	display.Table(&out, 1, [][]string{{"", "p50"}, {"auto", "300µs"}})
	assert.Equal(t, "         p50\nauto   300µs\n", out.String())
}

func TestGoLiteralsLeaveOutDefaults(t *testing.T) {
	assert.Equal(t, "adaptive.Config{Algorithm: adaptive.Fixed(8)}", display.Go(adaptive.Config{Algorithm: adaptive.Fixed(8)}))
	assert.Equal(t,
		`adaptive.Config{Algorithm: vegas.Algorithm{Alpha: 1.5}, Target: adaptive.Target{P99: 1500 * time.Microsecond}, TenantWeights: map[string]float64{"a":2}}`,
		display.Go(adaptive.Config{Algorithm: vegas.Algorithm{Alpha: 1.5}, Target: adaptive.Target{P99: 1500 * time.Microsecond}, TenantWeights: map[string]float64{"a": 2}}))
}

func TestTextSpellsOutWhatWouldActOnATerminal(t *testing.T) {
	assert.Equal(t, `a\x1b[2J\n\u009b\u202e é 日本`, display.Text("a\x1b[2J\n\u009b\u202e é 日本"))
}
