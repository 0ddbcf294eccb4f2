package spelling

import (
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/aimd"
	"github.com/weir/weir/gradient"
	"github.com/weir/weir/vegas"
)

var algorithmType = reflect.TypeFor[adaptive.Algorithm]()

type algorithm struct {
	name string
	zero adaptive.Algorithm
}

// An algorithm is spelled by its name, "vegas", or with its settings, "{fixed: 8}".
var algorithms = []algorithm{
	{"auto", adaptive.Auto{}},
	{"aimd", aimd.Algorithm{}},
	{"gradient", gradient.Algorithm{}},
	{"vegas", vegas.Algorithm{}},
	{"fixed", adaptive.Fixed(0)},
}

// custom stands for a user's own algorithm, which can be kept but not chosen.
const custom = "custom"

func algorithmName(v reflect.Value) string {
	i := slices.IndexFunc(algorithms, func(a algorithm) bool { return reflect.TypeOf(a.zero) == v.Type() })
	if i < 0 {
		return custom
	}
	return algorithms[i].name
}

func decodeAlgorithm(n *yaml.Node, v reflect.Value, path string) error {
	name, settings := n, (*yaml.Node)(nil)
	if n.Kind == yaml.MappingNode && len(n.Content) == 2 {
		name, settings = n.Content[0], n.Content[1]
	}
	if name.Kind != yaml.ScalarNode {
		return fmt.Errorf("want one algorithm, such as vegas or {fixed: 8}")
	}
	same := !v.IsNil() && algorithmName(v.Elem()) == fold(name.Value)
	if same && fold(name.Value) == custom {
		return nil
	}
	chosen, err := pick(name.Value, algorithms, func(a algorithm) string { return a.name })
	if err != nil {
		return fmt.Errorf("unknown algorithm %w", err)
	}
	if !same || settings == nil {
		v.Set(reflect.ValueOf(chosen.zero))
	}
	if settings == nil {
		return nil
	}
	value := copyOf(v.Elem())
	defer v.Set(value)
	return decode(settings, value, join(path, chosen.name))
}

func encodeAlgorithm(v reflect.Value) (*yaml.Node, error) {
	name := algorithmName(v)
	if name == custom || v.IsZero() {
		return encode(reflect.ValueOf(name))
	}
	return encodeMapping([]string{name}, []reflect.Value{v})
}
