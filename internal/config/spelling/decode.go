package spelling

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Validator checks itself once it has been read. If the error mentions one of
// its fields by its Go name, the reader is shown that setting's name and line.
type Validator interface{ Validate() error }

// DecodeNode is [Decode] for the node that an UnmarshalYAML method is given.
func DecodeNode[T any](n *yaml.Node, into *T) error {
	merged := *into
	if err := decode(n, reflect.ValueOf(&merged).Elem(), ""); err != nil {
		return err
	}
	*into = merged
	return nil
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// decode merges n into v, and gives any error its place.
func decode(n *yaml.Node, v reflect.Value, path string) error {
	err := decodeValue(n, v, path)
	if validator, ok := v.Addr().Interface().(Validator); ok && err == nil {
		if err = validator.Validate(); err != nil {
			n, err = blame(n, err)
		}
	}
	if _, placed := errors.AsType[*Error](err); err == nil || placed {
		return err
	}
	return &Error{n.Line, path, err}
}

func decodeValue(n *yaml.Node, v reflect.Value, path string) error {
	if v.Type() == reflect.TypeFor[yaml.Node]() {
		v.Set(reflect.ValueOf(*n))
		return nil
	}
	if isNull(n) {
		v.SetZero()
		return nil
	}
	if m := menus[v.Type()]; m != nil {
		return m.decode(n, v, path)
	}
	switch target := v.Addr().Interface().(type) {
	case yaml.Unmarshaler:
		return target.UnmarshalYAML(n)
	case encoding.TextUnmarshaler:
		if n.Kind != yaml.ScalarNode {
			return mismatch(n, "one value")
		}
		return target.UnmarshalText([]byte(strings.TrimSpace(n.Value)))
	}
	switch v.Kind() {
	case reflect.Pointer:
		fresh := reflect.New(v.Type().Elem())
		if !v.IsNil() {
			fresh.Elem().Set(v.Elem())
		}
		v.Set(fresh)
		return decode(n, fresh.Elem(), path)
	case reflect.Interface: // the value that is there says what to read
		if v.IsNil() {
			return errors.New("cannot be set here")
		}
		fresh := copyOf(v.Elem())
		defer v.Set(fresh)
		return decode(n, fresh, path)
	case reflect.Struct:
		return decodeStruct(n, v, path)
	case reflect.Map:
		return decodeMap(n, v, path)
	case reflect.Slice:
		return decodeSlice(n, v, path)
	}
	return decodeScalar(n, v)
}

func copyOf(v reflect.Value) reflect.Value {
	fresh := reflect.New(v.Type()).Elem()
	fresh.Set(v)
	return fresh
}

func decodeStruct(n *yaml.Node, v reflect.Value, path string) error {
	fields := fieldsOf(v.Type())
	return eachPair(n, path, fold, func(key, value *yaml.Node) error {
		f, err := pick(key.Value, fields, func(f field) string { return f.name })
		if err != nil {
			return &Error{key.Line, path, fmt.Errorf("unknown setting %w", err)}
		}
		target, path := v.FieldByIndex(f.index), join(path, f.name)
		if target.Kind() == reflect.Pointer {
			value = bareAsDefaults(value, target.Type().Elem())
		}
		if f.rate && !isNull(value) {
			rate := Rate(target.Float())
			defer func() { target.SetFloat(float64(rate)) }()
			return decode(value, reflect.ValueOf(&rate).Elem(), path)
		}
		return decode(value, target, path)
	})
}

// bareAsDefaults takes a name with nothing after it, such as "adaptive:", to ask
// for a struct that could be absent, with its defaults.
func bareAsDefaults(n *yaml.Node, t reflect.Type) *yaml.Node {
	if t.Kind() == reflect.Struct && isNull(n) && n.Value == "" {
		return &yaml.Node{Kind: yaml.MappingNode, Line: n.Line}
	}
	return n
}

func decodeMap(n *yaml.Node, v reflect.Value, path string) error {
	merged := reflect.MakeMap(v.Type())
	for key, value := range v.Seq2() {
		merged.SetMapIndex(key, value)
	}
	v.Set(merged)
	return eachPair(n, path, strings.TrimSpace, func(keyNode, valueNode *yaml.Node) error {
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if err := decode(keyNode, key, path); err != nil {
			return err
		}
		if valueNode = bareAsDefaults(valueNode, value.Type()); isNull(valueNode) {
			merged.SetMapIndex(key, reflect.Value{})
			return nil
		}
		if old := merged.MapIndex(key); old.IsValid() {
			value.Set(old)
		}
		defer merged.SetMapIndex(key, value)
		return decode(valueNode, value, join(path, shown(keyNode.Value)))
	})
}

// decodeSlice takes a lone item for a list of one.
func decodeSlice(n *yaml.Node, v reflect.Value, path string) error {
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := decode(item, v.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

// eachPair visits a mapping's entries, then those that its merge keys ("<<")
// bring and it does not have itself. Keys are the same if identify says so.
func eachPair(n *yaml.Node, path string, identify func(string) string, visit func(key, value *yaml.Node) error) error {
	seen := map[string]int{}
	for queue := []*yaml.Node{n}; len(queue) > 0; queue = queue[1:] {
		if queue[0].Kind != yaml.MappingNode {
			return mismatch(queue[0], "names with values, as in {name: value}")
		}
		own := map[string]int{}
		for pair := range slices.Chunk(queue[0].Content, 2) {
			key, value := pair[0], pair[1]
			id := identify(key.Value)
			switch {
			case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
				queue = append(queue, value.Content...)
			case key.ShortTag() == "!!merge":
				queue = append(queue, value)
			case own[id] != 0:
				return &Error{key.Line, path, fmt.Errorf("%.40q is already set on line %d", key.Value, own[id])}
			default:
				own[id] = key.Line
				if seen[id] != 0 {
					continue
				}
				if err := visit(key, value); err != nil {
					return err
				}
			}
		}
		maps.Copy(seen, own)
	}
	return nil
}

func mismatch(n *yaml.Node, want string) error {
	switch n.Kind {
	case yaml.MappingNode:
		return fmt.Errorf("want %s, not names with values", want)
	case yaml.SequenceNode:
		return fmt.Errorf("want %s, not a list", want)
	}
	return fmt.Errorf("want %s, not %.40q", want, n.Value)
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}
