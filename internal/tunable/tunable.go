// Package tunable reaches the methods "Config() C" and "Update(C) error" of a
// value, whatever its C. No Go interface can say that.
//
// Importing it also teaches package spelling the names of the limiter's algorithms,
// without which an adaptive.Config cannot be read or written.
package tunable

import (
	"fmt"
	"reflect"
)

// Settings are one value's two methods.
type Settings struct{ config, update reflect.Value }

// Of reports whether x has those methods.
func Of(x any) (Settings, bool) {
	s := Settings{reflect.ValueOf(x).MethodByName("Config"), reflect.ValueOf(x).MethodByName("Update")}
	if !s.config.IsValid() || !s.update.IsValid() || s.config.Type().NumIn() != 0 || s.config.Type().NumOut() != 1 {
		return Settings{}, false
	}
	update := reflect.FuncOf([]reflect.Type{s.config.Type().Out(0)}, []reflect.Type{reflect.TypeFor[error]()}, false)
	return s, s.update.Type() == update
}

// Config returns the value's settings.
func (s Settings) Config() any { return s.config.Call(nil)[0].Interface() }

// Update changes the value's settings.
func (s Settings) Update(c any) error {
	if want := s.update.Type().In(0); c == nil || !reflect.TypeOf(c).AssignableTo(want) {
		return fmt.Errorf("the settings are a %T, and must be a %v", c, want)
	}
	err, _ := s.update.Call([]reflect.Value{reflect.ValueOf(c)})[0].Interface().(error)
	return err
}
