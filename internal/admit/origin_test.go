package admit_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-"

func believed(name, value string) (r weir.Request) {
	admit.BelieveOrigin(&r, http.Header{name: {value}}, http.Header.Get)
	return r
}

func TestAnIDStandsForAnOriginOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := believed(admit.TraceHeader, trace+"00f067aa0ba902b7-01")
		assert.NotZero(t, first.Origin)
		assert.False(t, first.Nested)
		assert.Equal(t, first, believed(admit.TraceHeader, trace+"1111111111111111-00"), "another span")
		assert.NotEqual(t, believed(admit.RequestIDHeader, "a"), believed(admit.RequestIDHeader, "b"))
		time.Sleep(2 * time.Second)
		assert.NotEqual(t, first, believed(admit.TraceHeader, trace+"00f067aa0ba902b7-01"))
	})
}

func TestHeadersThatMakeNoSenseGiveNoOrigin(t *testing.T) {
	for _, value := range []string{"", "0", "-1", "xyz", "10000000000000000", "00-00000000000000000000000000000000-00f067aa0ba902b7-01"} {
		assert.Zero(t, believed(admit.OriginHeader, value), value)
		assert.Zero(t, believed(admit.TraceHeader, value), value)
	}
}
