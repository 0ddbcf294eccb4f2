package spelling

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
)

// A menu has the types that an interface may hold, each under its name.
type menu struct {
	noun, example string
	zeros         map[string]reflect.Value
}

// menus are by the type of the interface.
var menus = map[reflect.Type]*menu{}

// Offer gives the interface type T a spelling: a name from zeros, as in "vegas", or a
// name with settings, as in "{fixed: 8}". The noun and example go into errors. Call it
// only from an init function.
func Offer[T any](noun, example string, zeros map[string]T) {
	m := &menu{noun, example, map[string]reflect.Value{}}
	for name, zero := range zeros {
		m.zeros[name] = reflect.ValueOf(zero)
	}
	menus[reflect.TypeFor[T]()] = m
}

// custom stands for a user's own type, which can be kept but not chosen.
const custom = "custom"

func (m *menu) nameOf(v reflect.Value) string {
	for name, zero := range m.zeros {
		if zero.Type() == v.Type() {
			return name
		}
	}
	return custom
}

func (m *menu) decode(n *yaml.Node, v reflect.Value, path string) error {
	name, settings := n, (*yaml.Node)(nil)
	if n.Kind == yaml.MappingNode && len(n.Content) == 2 {
		name, settings = n.Content[0], n.Content[1]
	}
	if name.Kind != yaml.ScalarNode {
		return fmt.Errorf("want one %s, such as %s", m.noun, m.example)
	}
	same := !v.IsNil() && m.nameOf(v.Elem()) == fold(name.Value)
	if same && fold(name.Value) == custom {
		return nil
	}
	chosen, err := pick(name.Value, slices.Sorted(maps.Keys(m.zeros)), func(name string) string { return name })
	if err != nil {
		return fmt.Errorf("unknown %s %w", m.noun, err)
	}
	if !same || settings == nil {
		v.Set(m.zeros[chosen])
	}
	if settings == nil {
		return nil
	}
	value := copyOf(v.Elem())
	defer v.Set(value)
	return decode(settings, value, join(path, chosen))
}

func (m *menu) encode(v reflect.Value) (*yaml.Node, error) {
	name := m.nameOf(v)
	if name == custom || v.IsZero() {
		return encode(reflect.ValueOf(name))
	}
	return encodeMapping([]string{name}, []reflect.Value{v})
}
