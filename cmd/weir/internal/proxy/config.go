package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/ratelimit/redisquota"
)

const (
	currentVersion = 1
	// defaultGate guards every request that no route sends elsewhere.
	defaultGate = "default"

	defaultListen = "127.0.0.1:8080"
	defaultAdmin  = "127.0.0.1:9901"

	// Routes are tried one by one, and each gate has some 150 metric series.
	maxRoutes = 1000
	maxGates  = 250
)

// Config is the proxy's file. docs/proxy.md describes each setting.
type Config struct {
	Version  Version
	Listen   string
	Upstream string
	Admin    string
	// Writable lets the admin address take updates.
	Writable bool
	// Mode is for the gates that have none of their own.
	Mode admin.Mode
	// RewriteHost sends the upstream its own name as Host, not the client's.
	RewriteHost bool
	// Trusted are the balancers and services whose headers are believed.
	Trusted []Network
	// Redis is the URL of the store behind quotas.
	Redis    string
	Timeouts Timeouts
	Gates    map[string]Gate
	Routes   []Route
}

// Version is that of the file's format. It rises when an old file would change meaning.
type Version int

// Validate implements [spelling.Validator], before the settings that follow are read.
func (v Version) Validate() error {
	if v != currentVersion {
		return fmt.Errorf("this weir reads version %d, not %d", currentVersion, v)
	}
	return nil
}

// Timeouts are each from 1 ms to 24 h, or zero for the default.
type Timeouts struct {
	// Header is the time a client has to send a request's headers.
	Header time.Duration
	// Stall is the time a client has to send or take each 32 KiB of a body.
	Stall time.Duration
	// Idle is how long a client's connection is kept between requests.
	Idle time.Duration
	// Upstream is how long the upstream may stay silent when it owes an answer.
	Upstream time.Duration
	// Drain is how long calls get to finish once the proxy is told to stop.
	Drain time.Duration
}

// A Gate is a gate's settings, and how the proxy uses it.
type Gate struct {
	config.Gate
	// Quota is one more kind. Its Name defaults to the gate's.
	Quota *redisquota.Config
	Mode  *admin.Mode
	// Key makes it one gate for each value, up to MaxKeys of them.
	Key     Source
	MaxKeys int
}

// A Route says how to treat some requests.
type Route struct {
	// Path matches itself and everything under it. Host and Methods narrow the match.
	Path    string
	Host    string
	Methods []string
	// Gates are asked in order. The default is the gate named "default".
	Gates []string
	// Exempt requests meet no gate.
	Exempt   bool
	Priority weir.Priority
	Tenant   Source
	Cost     int
	// Stream forwards request bodies as they arrive.
	Stream bool
}

// Load reads a proxy's file.
func Load(path string) (Config, error) {
	var c file
	err := spelling.Load(path, &c)
	return Config(c), err
}

// file is a Config that has yet to meet the flags, and so may lack an upstream.
type file Config

func (f file) Validate() error {
	if f.Version == 0 {
		return fmt.Errorf(`the file must say "version: %d"`, currentVersion)
	}
	return Config(f).check()
}

func (c Config) withDefaults() Config {
	c.Listen, c.Admin = cmp.Or(c.Listen, defaultListen), cmp.Or(c.Admin, defaultAdmin)
	t := &c.Timeouts
	t.Header = cmp.Or(t.Header, 10*time.Second)
	t.Stall = cmp.Or(t.Stall, 30*time.Second)
	t.Idle = cmp.Or(t.Idle, 2*time.Minute) // longer than balancers keep theirs, so that they close first
	t.Upstream = cmp.Or(t.Upstream, time.Minute)
	t.Drain = cmp.Or(t.Drain, 25*time.Second) // Kubernetes kills after 30 s

	if !slices.ContainsFunc(c.Routes, func(r Route) bool { return slices.Contains(r.claims(), claim{}) }) {
		c.Routes = append(slices.Clip(c.Routes), Route{})
	}
	c.Gates = maps.Collect(maps.All(c.Gates))
	if _, defined := c.Gates[defaultGate]; !defined && c.uses(defaultGate) {
		c.Gates[defaultGate] = Gate{}
	}
	return c
}

func (c Config) uses(gate string) bool {
	return slices.ContainsFunc(c.Routes, func(r Route) bool { return slices.Contains(r.gates(), gate) })
}

// check finds the mistakes that involve more than one gate or route.
func (c Config) check() error {
	if len(c.Routes) > maxRoutes || len(c.Gates) > maxGates {
		return fmt.Errorf("there are %d routes and %d gates, and the limits are %d and %d", len(c.Routes), len(c.Gates), maxRoutes, maxGates)
	}
	c = c.withDefaults()
	return cmp.Or(c.checkAddresses(), c.checkRoutes(), c.checkGates())
}

func (c Config) checkRoutes() error {
	claimed := map[claim]int{}
	for i, r := range c.Routes {
		field := fmt.Sprintf("Routes[%d]", i)
		for _, name := range r.gates() {
			if _, defined := c.Gates[name]; !defined {
				_, err := spelling.OneOf(name, slices.Sorted(maps.Keys(c.Gates))...)
				return fmt.Errorf("%s names an unknown gate, %w", field, cmp.Or(err, fmt.Errorf("%q: check its letter case", name)))
			}
		}
		for _, requests := range r.claims() {
			if j, taken := claimed[requests]; taken && j != i {
				return fmt.Errorf("%s matches the same requests as routes[%d]: %.200q", field, j, r.Path)
			}
			claimed[requests] = i
		}
	}
	return nil
}

func (c Config) checkGates() error {
	used := map[string]bool{}
	for _, r := range c.Routes {
		for _, name := range r.gates() {
			used[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Gates)) {
		_, err := new(admin.Registry).Add(name, weir.Chain())
		switch {
		case err != nil:
			return fmt.Errorf("in Gates[%.200q], %s", name, strings.TrimPrefix(err.Error(), "admin: "))
		case c.Gates[name].Quota != nil && c.Redis == "":
			return fmt.Errorf("the quota in Gates[%q] needs redis to be set", name)
		case !used[name]:
			return fmt.Errorf("no route uses Gates[%q]: list it in a route's gates, or name it %s", name, defaultGate)
		}
	}
	return nil
}

// Validate implements [spelling.Validator].
func (t Timeouts) Validate() error {
	within := func(field string, d time.Duration) error {
		return check.Optional(field, d, time.Millisecond, 24*time.Hour)
	}
	return cmp.Or(within("Header", t.Header), within("Stall", t.Stall), within("Idle", t.Idle), within("Upstream", t.Upstream), within("Drain", t.Drain))
}

// Validate implements [spelling.Validator].
func (g Gate) Validate() error {
	if g.MaxKeys != 0 && g.Key == (Source{}) {
		return errors.New("MaxKeys is set, but the gate has no key")
	}
	if g.Quota != nil {
		return g.checkQuota()
	}
	return cmp.Or(check.Optional("MaxKeys", g.MaxKeys, 1, 100_000_000), g.Gate.Validate())
}

// Validate implements [spelling.Validator].
func (r Route) Validate() error {
	switch {
	case r.Path != "" && (r.Path[0] != '/' || strings.ContainsAny(r.Path, "*{}?")):
		return fmt.Errorf("the Path %q must be a plain prefix such as /api, which matches everything under it", r.Path)
	case strings.ContainsAny(r.Host, "*/ ") || hostname(r.Host) != strings.ToLower(r.Host):
		return fmt.Errorf("the Host %q must be one name, with no port", r.Host)
	case slices.ContainsFunc(r.Methods, func(m string) bool { return m == "" || strings.ContainsAny(m, ", |") }):
		return fmt.Errorf("the Methods %q must be a list such as [GET, POST]", r.Methods)
	case r.Exempt && len(r.Gates) > 0:
		return errors.New("an Exempt route can have no gates")
	case !r.Exempt && r.Gates != nil && len(r.Gates) == 0:
		return errors.New(`the list of Gates is empty: for no gate, say "exempt: true"`)
	case len(slices.Compact(slices.Sorted(slices.Values(r.Gates)))) < len(r.Gates):
		return errors.New("the list of Gates names one twice")
	}
	return check.Optional("Cost", r.Cost, 1, 1_000_000_000)
}

func (r Route) gates() []string {
	if r.Exempt || len(r.Gates) > 0 {
		return r.Gates
	}
	return []string{defaultGate}
}
