// Package config is the one spelling of a gate's settings, shared by the proxy's
// file, scenario files and the tuner's output. Package spelling reads and writes it:
//
//	adaptive:
//	  algorithm: vegas
//	  max_limit: 200
//	  target: {p99: 250ms}
//
// To add a kind of gate, add a field to [Gate] and a line to kinds.
package config

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/guard/breaker"
	_ "github.com/weir/weir/internal/tunable" // for the names of the algorithms
	"github.com/weir/weir/ratelimit"
)

// A Gate holds the settings of one gate. At most one field is set. With none,
// it is an adaptive limiter with the defaults.
type Gate struct {
	Adaptive *adaptive.Config
	Breaker  *breaker.Config

	TokenBucket   *ratelimit.TokenBucketConfig
	LeakyBucket   *ratelimit.LeakyBucketConfig
	FixedWindow   *ratelimit.FixedWindowConfig
	SlidingWindow *ratelimit.SlidingWindowConfig
	Stock         *ratelimit.StockConfig
	LatencyRate   *ratelimit.LatencyRateConfig
}

// kinds lists the constructor for each field of Gate.
var kinds = []kind{
	kindOf(adaptive.New),
	kindOf(breaker.New),
	kindOf(ratelimit.NewTokenBucket),
	kindOf(ratelimit.NewLeakyBucket),
	kindOf(ratelimit.NewFixedWindow),
	kindOf(ratelimit.NewSlidingWindow),
	kindOf(ratelimit.NewStock),
	kindOf(ratelimit.NewLatencyRate),
}

type kind struct {
	settings reflect.Type
	build    func(settings any) (weir.Gate, error)
}

func kindOf[C any, G weir.Gate](build func(C) (G, error)) kind {
	return kind{reflect.TypeFor[C](), func(settings any) (weir.Gate, error) {
		gate, err := build(settings.(C))
		if err != nil {
			return nil, err
		}
		return gate, nil
	}}
}

// Build makes the gate. A nil clock is the system's.
func (g Gate) Build(clock weir.Clock) (weir.Gate, error) {
	settings, err := g.Settings(clock)
	if err != nil {
		return nil, err
	}
	return New(settings)
}

// Validate reports whether the gate can be built.
func (g Gate) Validate() error {
	_, err := g.Build(nil)
	return err
}

// Settings returns the Config that is set, such as an adaptive.Config, with
// clock as its Clock.
func (g Gate) Settings(clock weir.Clock) (any, error) {
	var settings reflect.Value
	for _, field := range reflect.ValueOf(g).Fields() {
		if field.IsNil() {
			continue
		}
		if settings.IsValid() {
			return nil, errors.New("a gate has one kind: to stack several, list them, each after its own dash")
		}
		settings = reflect.New(field.Type().Elem()).Elem()
		settings.Set(field.Elem())
	}
	if !settings.IsValid() {
		return adaptive.Config{Clock: clock}, nil
	}
	if field := settings.FieldByName("Clock"); field.IsValid() && clock != nil {
		field.Set(reflect.ValueOf(clock))
	}
	return settings.Interface(), nil
}

// New makes a gate from what [Gate.Settings] returns.
func New(settings any) (weir.Gate, error) {
	for _, k := range kinds {
		if k.settings == reflect.TypeOf(settings) {
			return k.build(settings)
		}
	}
	return nil, fmt.Errorf("config: no kind of gate takes a %T", settings)
}
