// Package degrade turns a service's optional features off so that its core can
// carry more, and turns them on again when it is safe to.
//
// A [Controller] watches a gate's water level. As that rises it turns features
// off, one rank at a time, and as it falls it brings them back in reverse. A
// [Feature] also goes off by itself while its own calls are failing. The
// controller's [Level] says how far things have gone.
package degrade

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
)

// tick is how often the gate is read. Core calls are shed until the next one.
const tick = 100 * time.Millisecond

// A Change is news for a log or an alert.
type Change struct {
	// Feature names the feature that changed. It is empty if the level did.
	Feature string
	// Enabled is whether the feature is on now.
	Enabled bool
	// Level is the controller's level now.
	Level Level
	// Cause is what turned the feature off, or had kept it off, or moved the level.
	Cause weir.Cause
}

func (c Change) String() string {
	switch {
	case c.Feature == "":
		return fmt.Sprintf("level %v (%s)", c.Level, c.Cause)
	case c.Enabled:
		return fmt.Sprintf("%s on (%s)", c.Feature, c.Cause)
	}
	return fmt.Sprintf("%s off (%s)", c.Feature, c.Cause)
}

// A Controller turns features off and on. It is safe for concurrent use, and has
// one goroutine, which Close ends.
type Controller struct {
	features []*Feature // in order of name
	stop     func()
	stopped  chan struct{}

	mu      sync.Mutex
	config  Config
	ladder  ladder
	level   Level
	cause   weir.Cause
	changes map[weir.Cause]uint64
	news    []Change // not yet told to OnChange
}

// New returns a running controller, or an error that names the bad field.
func New(config Config) (*Controller, error) {
	stop := make(chan struct{})
	c := &Controller{
		stop: sync.OnceFunc(func() { close(stop) }), stopped: make(chan struct{}),
		level: Normal, changes: map[weir.Cause]uint64{CauseLoad: 0, CauseFailures: 0, CauseOperator: 0},
	}
	for _, name := range slices.Sorted(maps.Keys(config.Features)) {
		b, _ := breaker.New(breaker.Config{}) // Update configures it
		c.features = append(c.features, &Feature{name: name, breaker: b})
	}
	if err := c.Update(config); err != nil {
		return nil, err
	}
	go c.run(stop)
	return c, nil
}

// Close ends the controller's goroutine. Features stay as they are.
func (c *Controller) Close() {
	c.stop()
	<-c.stopped
}

// Feature returns the feature of that name, to be kept and checked on each call.
func (c *Controller) Feature(name string) (*Feature, error) {
	i := slices.IndexFunc(c.features, func(f *Feature) bool { return f.name == name })
	if i < 0 {
		return nil, fmt.Errorf("degrade: no feature is named %.40q", name)
	}
	return c.features[i], nil
}

// Level returns how degraded the service is.
func (c *Controller) Level() Level {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.level
}

// Config returns the settings in force, with defaults filled in.
func (c *Controller) Config() Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	config := c.config
	config.Features = maps.Clone(config.Features)
	return config
}

// Update changes the settings, and so forces or releases features and the level,
// at once. The features' names cannot change. If config is invalid, nothing does.
func (c *Controller) Update(config Config) error {
	config, err := config.withDefaults()
	if err != nil {
		return err
	}
	for name := range config.Features {
		if _, err := c.Feature(name); err != nil {
			return err
		}
	}
	if len(config.Features) != len(c.features) {
		return fmt.Errorf("degrade: Features lists %d of the %d features, and none can be removed", len(config.Features), len(c.features))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.config = config
	var rungs []rung
	for _, f := range c.features {
		settings := config.Features[f.name]
		settings.Breaker.OnChange = nil
		_ = f.breaker.Update(settings.Breaker) // withDefaults has tried them
		rungs = append(rungs, rung{settings.OffAt, settings.Rank})
	}
	c.ladder.setRungs(rungs)
	c.apply(CauseOperator)
	return nil
}

func (c *Controller) run(stop <-chan struct{}) {
	defer close(c.stopped)
	for start, ticks := time.Now(), time.Tick(tick); ; {
		select {
		case <-ticks:
			c.step(time.Since(start))
		case <-stop:
			return
		}
	}
}

// step calls the gate and OnChange outside the lock, since either may call back.
func (c *Controller) step(now time.Duration) {
	c.mu.Lock()
	config := c.config
	c.mu.Unlock()
	var stats weir.Stats
	if config.Gate != nil {
		stats = config.Gate.Stats()
	}

	c.mu.Lock()
	c.ladder.observe(now, &stats, config.RecoverAfter)
	c.apply(CauseLoad)
	news := c.news
	c.news = nil
	c.mu.Unlock()

	for _, change := range news {
		if config.OnChange != nil {
			config.OnChange(change)
		}
	}
}

// apply brings the level and the features into line with the ladder and the settings.
func (c *Controller) apply(cause weir.Cause) {
	if level := cmp.Or(c.config.ForceLevel, c.ladder.level()); level != c.level {
		c.level = level
		c.note(Change{Cause: cause})
	}
	for _, f := range c.features {
		state, offBy := c.judge(f)
		f.state.Store(state)
		if (offBy == "") != (f.offBy == "") {
			c.note(Change{Feature: f.name, Enabled: offBy == "", Cause: cmp.Or(offBy, f.offBy)})
		}
		f.offBy = offBy
	}
}

// judge returns the state that f should be in, and why it counts as off if it does.
func (c *Controller) judge(f *Feature) (state uint32, offBy weir.Cause) {
	settings, forced := c.config.Features[f.name], c.config.ForceLevel
	switch {
	case settings.Force == ForceOn:
		return forcedOn, ""
	case settings.Force == ForceOff, forced >= settings.OffAt:
		return held, CauseOperator
	case forced == Auto && c.ladder.isOff(rung{settings.OffAt, settings.Rank}):
		return held, CauseLoad
	}
	switch f.breaker.State() {
	case breaker.Open:
		return failing, CauseFailures
	case breaker.HalfOpen: // enabled so that probes are made, but no news until they succeed
		return watched, CauseFailures
	}
	return watched, ""
}

func (c *Controller) note(change Change) {
	change.Level = c.level
	c.cause = change.Cause
	c.changes[change.Cause]++
	c.news = append(c.news, change)
}

// Stats gives the level and the number of features that are off as readings,
// and counts changes by cause.
func (c *Controller) Stats() weir.Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	var off float64
	for _, f := range c.features {
		if f.offBy != "" {
			off++
		}
	}
	return weir.Stats{Cause: c.cause, Changes: maps.Clone(c.changes), Readings: []weir.Reading{
		{Name: "degradation_level", Help: "0 for normal, 1 for warning, 2 for error, 3 for critical.", Value: float64(c.level - Normal)},
		{Name: "features_off", Help: "Optional features that are off.", Value: off},
	}}
}
