package proxy

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRefusalsArePausedOnlyWhileTheyCrowdOutOtherCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s storm
		took := func(refusals int, coresBusy, admitting bool) time.Duration {
			start := time.Now()
			for range refusals {
				if admitting {
					s.admitted()
				}
				s.refusing(t.Context(), coresBusy)
			}
			return time.Since(start)
		}
		assert.Zero(t, took(10*stormLead, true, true), "half the calls are served")
		assert.Zero(t, took(10*stormLead, false, false), "the cores have room")
		assert.InDelta(t, shortestPause, took(1, true, false), float64(shortestPause/2))
		time.Sleep(stormLasts)
		assert.Zero(t, took(1, true, false))
	})
}
