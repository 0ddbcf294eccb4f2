package display

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/weir/weir/internal/target"
)

// Go writes a struct of settings as a Go literal, without its zero fields.
func Go[T any](settings T) string { return literal(reflect.ValueOf(settings)) }

func literal(v reflect.Value) string {
	if v.Kind() == reflect.Interface {
		if v = v.Elem(); v.Kind() != reflect.Struct {
			return fmt.Sprintf("%v(%s)", v.Type(), literal(v))
		}
	}
	if d, ok := v.Interface().(time.Duration); ok {
		return durationLiteral(d)
	}
	if v.Kind() != reflect.Struct {
		return fmt.Sprintf("%#v", v)
	}
	var fields []string
	for field, value := range v.Fields() {
		if !value.IsZero() {
			fields = append(fields, field.Name+": "+literal(value))
		}
	}
	return fmt.Sprintf("%s{%s}", publicName(v.Type()), strings.Join(fields, ", "))
}

// publicName is a name that users can write. Reflection sees through an alias.
func publicName(t reflect.Type) string {
	if t == reflect.TypeFor[target.Target]() {
		return "adaptive.Target"
	}
	return t.String()
}

func durationLiteral(d time.Duration) string {
	unit := time.Second
	for _, name := range []string{"Second", "Millisecond", "Microsecond"} {
		if d%unit == 0 {
			return fmt.Sprintf("%d * time.%s", d/unit, name)
		}
		unit /= 1000
	}
	return fmt.Sprintf("%d * time.Nanosecond", d)
}
