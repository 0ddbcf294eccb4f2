// Package spelling reads and writes settings as YAML, and so as JSON.
//
// A setting's name is its Go field's name in snake case, unless a yaml tag gives
// another, so Config types need no twin. The fields of embedded structs count as
// the outer struct's. Functions and clocks have no spelling.
//
// Reading is strict about meaning and easy about form. An unknown or repeated
// name is an error with its line, while letter case, dashes for underscores, a
// byte order mark and CRLF make no difference.
package spelling

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits on a document, all far above what a person writes.
const (
	// MaxBytes bounds a document's size.
	MaxBytes = 1 << 20
	maxDepth = 32
	// maxValues counts values after aliases are expanded.
	maxValues = 200_000
)

// A Validator checks itself once it has been read. If the error mentions one of
// its fields by its Go name, the reader is shown that setting's name and line.
type Validator interface{ Validate() error }

// An Error is a mistake at one place in a document.
type Error struct {
	Line int
	// Path leads to the setting, as in "routes[2].gates[0].adaptive".
	Path string
	Err  error
}

func (e *Error) Error() string {
	if e.Path == "" {
		return fmt.Sprintf("line %d: %v", e.Line, e.Err)
	}
	return fmt.Sprintf("line %d: %s: %v", e.Line, e.Path, e.Err)
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// Load is [Read] on the named file, which its errors name.
func Load[T any](path string, into *T) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := Read(file, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Read is [Decode] on what r holds.
func Read[T any](r io.Reader, into *T) error {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return err
	}
	return Decode(data, into)
}

// Decode merges a document into *into. What the document omits keeps its value,
// null resets a setting or drops a map's entry, and a list replaces a list.
// After an error *into is unchanged, and nothing it points to is ever altered.
func Decode[T any](data []byte, into *T) error {
	if len(data) > MaxBytes {
		return fmt.Errorf("the document is over the limit of %d bytes", MaxBytes)
	}
	var documents []*yaml.Node
	for parser := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := parser.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return syntaxError(err, data)
		}
		if root := document.Content[0]; !isNull(root) {
			documents = append(documents, root)
		}
	}
	switch len(documents) {
	case 0:
		return errors.New("the document is empty")
	case 1:
		budget := maxValues
		if err := expand(documents[0], 0, &budget); err != nil {
			return err
		}
		return DecodeNode(documents[0], into)
	}
	return &Error{Line: documents[1].Line, Err: errors.New("a second document starts here, and only one is allowed")}
}

// DecodeNode is [Decode] for the node that an UnmarshalYAML method is given.
func DecodeNode[T any](n *yaml.Node, into *T) error {
	merged := *into
	if err := decode(n, reflect.ValueOf(&merged).Elem(), ""); err != nil {
		return err
	}
	*into = merged
	return nil
}

func syntaxError(err error, data []byte) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.Contains(text, "UTF-8"):
		text += " (save the file as UTF-8)"
	case bytes.ContainsRune(data, '\u00a0'):
		text += " (there are no-break spaces, which YAML does not take for spaces)"
	case strings.Contains(text, "cannot start any token"):
		text += " (indent with spaces, not tabs, and quote values that start with @, ` or %)"
	}
	return errors.New(text)
}

// expand replaces aliases with what they stand for, within the limits.
func expand(n *yaml.Node, depth int, budget *int) error {
	if *budget--; *budget < 0 {
		return &Error{Line: n.Line, Err: fmt.Errorf("the document is over the limit of %d values", maxValues)}
	}
	if depth > maxDepth {
		return &Error{Line: n.Line, Err: fmt.Errorf("nesting is over the limit of %d levels", maxDepth)}
	}
	for i, child := range n.Content {
		if child.Alias != nil {
			n.Content[i] = child.Alias
		}
		if err := expand(n.Content[i], depth+1, budget); err != nil {
			return err
		}
	}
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
	if isNull(n) {
		v.SetZero()
		return nil
	}
	if v.Type() == reflect.TypeFor[yaml.Node]() {
		v.Set(reflect.ValueOf(*n))
		return nil
	}
	if v.Type() == algorithmType {
		return decodeAlgorithm(n, v, path)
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
		return decode(valueNode, value, join(path, keyNode.Value))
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
