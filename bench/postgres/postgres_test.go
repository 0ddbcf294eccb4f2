//go:build unix

package main

import (
	"errors"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/rig"
)

func TestMain(m *testing.M) {
	if !rig.Started() {
		m.Run()
	} else if err := rig.Serve(api.build); err != nil {
		log.Fatal(err)
	}
}

func TestAFullPoolIsSharedByWork(t *testing.T) {
	assert.Equal(t, calm, calm.entitled())
	flood, both := rates{9, 125, 100, 9}.entitled(), rates{9, 1000, 100, 9}.entitled()
	assert.InDeltaSlice(t, []float64{9, 125, 7 / 0.301, 9}, flood[:], 1e-6)
	assert.InDeltaSlice(t, []float64{9, 500, 4 / 0.301, 9}, both[:], 1e-6)
}

// The figures depend on the machine's load, so this checks only that there are some.
func TestBothComparisonsRunOnARealDatabase(t *testing.T) {
	db, err := startDatabase()
	if errors.Is(err, errNoPostgres) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	defer func() {
		require.NoError(t, db.stop())
		assert.NoDirExists(t, db.dir)
	}()

	var out strings.Builder
	require.NoError(t, compareRoutes(t.Context(), &out, db, schedule{trouble: 100 * time.Millisecond}, regexp.MustCompile("^3x")))
	assert.Regexp(t, `3x everything +weir( +[\d.]+%){5}`, out.String())
	require.NoError(t, compareJobs(t.Context(), &out, db, 30*time.Millisecond))
	assert.Regexp(t, `lock contention( +[1-9][\d,.]*){9} +[\d.]+%`, out.String())
}
