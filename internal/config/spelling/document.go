// Package spelling reads and writes settings as YAML, and so as JSON.
//
// A setting's name is its Go field's name in snake case, unless a yaml tag gives
// another, so Config types need no twin. The fields of embedded structs count as
// the outer struct's. Functions and clocks have no spelling.
//
// Reading is strict about meaning and easy about form. An unknown or repeated
// name is an error with its line, while letter case, dashes for underscores, a
// byte order mark and CRLF make no difference.
//
// The YAML library parses, and this package fills in the values. The library's own
// decoder refuses 11 of 18 forms tried from docs/operating.md, such as max_wait,
// 6k/min and "2 min". To take them, every public Config would need tags and types
// of its own for numbers and durations.
package spelling

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits on a document, all far above what a person writes.
const (
	// MaxBytes bounds a document's size.
	MaxBytes = 1 << 20
	maxDepth = 32
	// maxValues and maxText count values, and their bytes, after aliases are expanded.
	maxValues = 200_000
	maxText   = 4 << 20
)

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
		if err := expand(documents[0], 0, new(size)); err != nil {
			return err
		}
		return DecodeNode(documents[0], into)
	}
	return &Error{Line: documents[1].Line, Err: errors.New("a second document starts here, and only one is allowed")}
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

type size struct{ values, text int }

// expand replaces aliases with what they stand for, within the limits.
func expand(n *yaml.Node, depth int, total *size) error {
	if total.values++; total.values > maxValues {
		return &Error{Line: n.Line, Err: fmt.Errorf("the document is over the limit of %d values", maxValues)}
	}
	if total.text += len(n.Value); total.text > maxText {
		return &Error{Line: n.Line, Err: fmt.Errorf("with its aliases written out, the document is over the limit of %d bytes", maxText)}
	}
	if depth > maxDepth {
		return &Error{Line: n.Line, Err: fmt.Errorf("nesting is over the limit of %d levels", maxDepth)}
	}
	for i, child := range n.Content {
		if child.Alias != nil {
			n.Content[i] = child.Alias
		}
		if err := expand(n.Content[i], depth+1, total); err != nil {
			return err
		}
	}
	return nil
}
