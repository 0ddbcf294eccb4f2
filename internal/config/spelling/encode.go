package spelling

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"time"

	"go.yaml.in/yaml/v3"
)

// Marshal writes v as YAML that [Decode] reads back. It leaves out zero values,
// which stand for the defaults.
func Marshal[T any](v T) ([]byte, error) {
	var out bytes.Buffer
	n, err := Node(v)
	if err != nil {
		return nil, err
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = encoder.Encode(n)
	return out.Bytes(), err
}

// JSON is [Marshal] in JSON.
func JSON[T any](v T) (json.RawMessage, error) {
	n, err := Node(v)
	if err != nil {
		return nil, err
	}
	var plain any
	if err := n.Decode(&plain); err != nil {
		return nil, err
	}
	return json.Marshal(plain)
}

// Node is [Marshal] for a MarshalYAML method to return.
func Node[T any](v T) (*yaml.Node, error) { return encode(reflect.ValueOf(&v).Elem()) }

func encode(v reflect.Value) (*yaml.Node, error) {
	n := new(yaml.Node)
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Interface {
		switch {
		case v.IsNil():
			return n, n.Encode(nil)
		case menus[v.Type()] != nil:
			return menus[v.Type()].encode(v.Elem())
		}
		return encode(v.Elem())
	}
	switch value := v.Interface().(type) {
	case time.Duration:
		return n, n.Encode(FormatDuration(value))
	case yaml.Marshaler, encoding.TextMarshaler:
		return n, n.Encode(value)
	}
	var names []string
	var values []reflect.Value
	switch v.Kind() {
	case reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			if value := v.FieldByIndex(f.index); !value.IsZero() {
				if f.rate {
					value = reflect.ValueOf(Rate(value.Float()))
				}
				names, values = append(names, f.name), append(values, value)
			}
		}
		return encodeMapping(names, values)
	case reflect.Map:
		return encodeMap(v)
	case reflect.Slice:
		n.Kind = yaml.SequenceNode
		for _, item := range v.Seq2() {
			child, err := encode(item)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		return n, nil
	}
	return n, n.Encode(v.Interface())
}

func encodeMapping(names []string, values []reflect.Value) (*yaml.Node, error) {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for i, name := range names {
		key := new(yaml.Node)
		key.SetString(name)
		value, err := encode(values[i])
		if err != nil {
			return nil, err
		}
		n.Content = append(n.Content, key, value)
	}
	return n, nil
}

func encodeMap(v reflect.Value) (*yaml.Node, error) {
	entries := map[string]*yaml.Node{}
	for key, value := range v.Seq2() {
		name, err := encode(key)
		if err != nil {
			return nil, err
		}
		if entries[name.Value], err = encode(value); err != nil {
			return nil, err
		}
	}
	n := new(yaml.Node)
	return n, n.Encode(entries) // which sorts them
}
