package redisquota

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/redisroute"
)

const (
	// defaultTimeout leaves time to answer within 50 ms.
	defaultTimeout = 40 * time.Millisecond
	// defaultFallbacks is how many nodes can run on the default Fallback at once
	// and keep to the quota.
	defaultFallbacks = 20
	// smallBurst is the default Burst of a modest rate: room for random arrivals.
	smallBurst = 10
	// minRate, maxRate and maxUnits are those of package ratelimit.
	minRate, maxRate       = 1e-9, 1e12
	maxUnits         int64 = 1e12
)

// Config configures a [Quota]. All nodes of a fleet should have the same.
type Config struct {
	// Name identifies the quota in Redis: 1 to 128 letters, digits and "_-./".
	// It is required, and cannot be updated.
	Name string
	// Rate is the units that the fleet may admit a second, from 1e-9 to 1e12.
	// It is required.
	Rate float64
	// Burst is the units that may be saved up, and the highest cost, up to 1e12.
	// The default is a tenth of a second of Rate, or 10 if a second holds that many.
	Burst int
	// PerKey gives each Request.Key a quota of its own. It cannot be updated.
	PerKey bool
	// MaxKeys bounds the keys that a node tracks, as in weir.KeyedConfig. The
	// default is 100,000. It cannot be updated.
	MaxKeys int
	// Exact asks Redis about every call, instead of leasing. It cannot be updated.
	Exact bool
	// Fallback is the rate of a node that cannot reach Redis and has no recent
	// share, up to Rate. Set it to Rate over the size of the fleet. The default is
	// a twentieth of Rate.
	Fallback float64
	// Timeout is the longest that a call waits for Redis, from a millisecond to a
	// minute. The default is 40 ms.
	Timeout time.Duration
	// Disabled admits every call, without asking Redis.
	Disabled bool
}

// settings are a valid Config, and its values with the defaults filled in.
type settings struct {
	Config
	burst    float64
	fallback float64 // as a fraction of Rate
	timeout  time.Duration
}

func (c Config) settings() (*settings, error) {
	s := &settings{
		Config:   c,
		burst:    cmp.Or(float64(c.Burst), math.Ceil(max(c.Rate/10, min(c.Rate, smallBurst)))),
		fallback: cmp.Or(c.Fallback/c.Rate, 1.0/defaultFallbacks),
		timeout:  cmp.Or(c.Timeout, defaultTimeout),
	}
	return s, check.First("redisquota", redisroute.CheckName(c.Name),
		check.Range("Rate", c.Rate, minRate, maxRate),
		check.Range("Burst", int64(c.Burst), 0, maxUnits),
		check.Range("MaxKeys", c.MaxKeys, 0, math.MaxInt32),
		check.Range("Fallback", c.Fallback, 0, c.Rate),
		checkTimeout(c.Timeout),
	)
}

func checkTimeout(d time.Duration) error {
	return check.Optional("Timeout", d, time.Millisecond, time.Minute)
}
