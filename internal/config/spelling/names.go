package spelling

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// A field is a struct field that has a spelling.
type field struct {
	name  string
	index []int
	// rate marks a plain float64 that counts calls per second.
	rate bool
}

var rateName = regexp.MustCompile(`^(Rate|MinRate|MaxRate|Fallback)$`)

// knownFields holds the result of fieldsOf for each type.
var knownFields sync.Map

func fieldsOf(t reflect.Type) []field {
	if known, ok := knownFields.Load(t); ok {
		return known.([]field)
	}
	var fields []field
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		switch kind := f.Type.Kind(); {
		case kind == reflect.Struct && (f.Anonymous && name == "" || options == "inline"):
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		case !f.IsExported(), name == "-", kind == reflect.Func, kind == reflect.Chan:
		case kind == reflect.Interface && f.Type.NumMethod() > 0 && menus[f.Type] == nil:
		default:
			isRate := f.Type == reflect.TypeFor[float64]() && rateName.MatchString(f.Name)
			fields = append(fields, field{cmp.Or(name, snake(f.Name)), f.Index, isRate})
		}
	}
	knownFields.Store(t, fields)
	return fields
}

var wordBreak = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)

// snake turns MaxWait into max_wait, and TTLJitter into ttl_jitter.
func snake(name string) string {
	return strings.ToLower(wordBreak.ReplaceAllString(name, "${1}${3}_${2}${4}"))
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold reduces a name to what tells it from other names.
func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

// OneOf returns the index of the name that text spells. Its error quotes text
// and offers the nearest name.
func OneOf(text string, names ...string) (int, error) {
	name, err := pick(text, names, func(name string) string { return name })
	return slices.Index(names, name), err
}

func pick[T any](text string, choices []T, nameOf func(T) string) (T, error) {
	if i := slices.IndexFunc(choices, func(choice T) bool { return nameOf(choice) == text }); i >= 0 {
		return choices[i], nil
	}
	folded := fold(text)
	var names []string
	for _, choice := range choices {
		if fold(nameOf(choice)) == folded {
			return choice, nil
		}
		names = append(names, shown(nameOf(choice)))
	}
	var none T
	if len(names) == 0 {
		return none, fmt.Errorf("%.40q: there are none", text)
	}
	folded = folded[:min(len(folded), 40)]
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(fold(a), folded) - distance(fold(b), folded) })
	if distance(fold(nearest), folded) <= max(2, len(folded)/3) {
		return none, fmt.Errorf("%.40q: did you mean %s?", text, nearest)
	}
	return none, fmt.Errorf("%.40q: choose from %s", text, strings.Join(names, ", "))
}

// shown returns a name from a document, for an error. It quotes and cuts one that
// is long or would do something to a terminal.
func shown(name string) string {
	if quoted := fmt.Sprintf("%.128q", name); quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// distance is the number of letters to add, drop or change to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// goName matches a quoted value, or a field's path with an optional index, such
// as Queue.MaxWait, Routes[2] or Gates["api"].
var goName = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b((?:[A-Z]\w*\.)*([A-Z]\w*))(\[(?:(\d+)|"([^"]*)")\])?`)

// blame finds the first setting under n that err names, and rewords err with
// names as the document spells them.
func blame(n *yaml.Node, err error) (*yaml.Node, error) {
	var culprit *yaml.Node
	text := goName.ReplaceAllStringFunc(err.Error(), func(match string) string {
		parts := goName.FindStringSubmatch(match)
		path, name, index := parts[1], parts[2], parts[3]
		if path == "" || path == "NaN" {
			return match
		}
		key, value := find(n, name)
		if key == nil && path == strings.ToUpper(path) { // an abbreviation
			return match
		}
		if i, err := strconv.Atoi(parts[4]); err == nil && key != nil && value.Kind == yaml.SequenceNode && i < len(value.Content) {
			key = value.Content[i]
		} else if parts[5] != "" && key != nil {
			entry, _ := find(value, parts[5])
			key = cmp.Or(entry, key)
		}
		culprit = cmp.Or(culprit, key)
		return snake(path) + index
	})
	return cmp.Or(culprit, n), errors.New(text)
}

// find returns the shallowest entry under n whose key spells name, or nils.
func find(n *yaml.Node, name string) (key, value *yaml.Node) {
	for queue := []*yaml.Node{n}; len(queue) > 0; queue = queue[1:] {
		for i, child := range queue[0].Content {
			if queue[0].Kind == yaml.MappingNode && i%2 == 0 && fold(child.Value) == fold(name) {
				return child, queue[0].Content[i+1]
			}
			queue = append(queue, child)
		}
	}
	return nil, nil
}

// Reword returns err with its Go field names spelled as in a document.
func Reword(err error) error {
	_, err = blame(new(yaml.Node), err)
	return err
}
