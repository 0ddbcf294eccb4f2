package spelling

import (
	"fmt"
	"reflect"
)

// A Tunable reaches the methods "Config() C" and "Update(C) error" of a value,
// whatever its C. No Go interface can say that.
type Tunable struct{ config, update reflect.Value }

// TunableOf reports whether x has those methods.
func TunableOf(x any) (Tunable, bool) {
	t := Tunable{reflect.ValueOf(x).MethodByName("Config"), reflect.ValueOf(x).MethodByName("Update")}
	if !t.config.IsValid() || !t.update.IsValid() || t.config.Type().NumIn() != 0 || t.config.Type().NumOut() != 1 {
		return Tunable{}, false
	}
	update := reflect.FuncOf([]reflect.Type{t.config.Type().Out(0)}, []reflect.Type{reflect.TypeFor[error]()}, false)
	return t, t.update.Type() == update
}

// Config returns the value's settings.
func (t Tunable) Config() any { return t.config.Call(nil)[0].Interface() }

// Update changes the value's settings.
func (t Tunable) Update(c any) error {
	if want := t.update.Type().In(0); c == nil || !reflect.TypeOf(c).AssignableTo(want) {
		return fmt.Errorf("the settings are a %T, and must be a %v", c, want)
	}
	err, _ := t.update.Call([]reflect.Value{reflect.ValueOf(c)})[0].Interface().(error)
	return err
}
