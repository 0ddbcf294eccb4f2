package rediscache

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/redisroute"
)

// Config configures a [Tier]. Name is required.
type Config[K comparable, V any] struct {
	// Name is the same on every node, and differs between caches: 1 to 128 ASCII
	// letters, digits and "_-./". Change it when V's encoding changes meaning.
	Name string
	// Key spells a key, differently for different keys. It is required unless K
	// is a string or an integer.
	Key func(K) string
	// Marshal and Unmarshal encode values. Set both or neither. By default a string
	// or []byte is stored as it is, and anything else as JSON. They are required
	// for a V that JSON would change: one with unexported or interface fields.
	Marshal   func(V) ([]byte, error)
	Unmarshal func([]byte) (V, error)

	// Timeout bounds each call to Redis, whatever the client's own options:
	// 1 ms to a minute. The default is 250 ms.
	Timeout time.Duration
	// LockTTL is how long a node that died while loading holds up the others:
	// 30 ms to a minute. A live node renews its lock. The default is 2 s.
	LockTTL time.Duration
	// Breaker configures the breaker that keeps loads away from a failing Redis.
	Breaker breaker.Config
	// OnError is told of each failed call to Redis and each value that cannot be
	// encoded or decoded. Callers of Get see none of these.
	OnError func(error)
}

func (c Config[K, V]) withDefaults() (Config[K, V], error) {
	c.Timeout = cmp.Or(c.Timeout, 250*time.Millisecond)
	c.LockTTL = cmp.Or(c.LockTTL, 2*time.Second)
	if c.Key == nil {
		c.Key = plainKey[K]()
	}
	switch {
	case c.Key == nil:
		return c, fmt.Errorf("rediscache: Key is required for keys of type %v", reflect.TypeFor[K]())
	case (c.Marshal == nil) != (c.Unmarshal == nil):
		return c, errors.New("rediscache: Marshal and Unmarshal must be set together")
	case c.Marshal == nil:
		c.Marshal, c.Unmarshal = marshal[V], unmarshal[V]
		if part := lostInJSON(reflect.TypeFor[V](), map[reflect.Type]bool{}); part != "" {
			return c, fmt.Errorf("rediscache: Marshal and Unmarshal are required, since JSON would not restore %s", part)
		}
	}
	return c, check.First("rediscache",
		redisroute.CheckName(c.Name),
		check.Range("Timeout", c.Timeout, time.Millisecond, time.Minute),
		check.Range("LockTTL", c.LockTTL, 30*time.Millisecond, time.Minute),
	)
}

// plainKey spells strings and integers, and is nil for other types. It passes
// over a String method, which may give several keys one spelling.
func plainKey[K comparable]() func(K) string {
	switch zero := reflect.Zero(reflect.TypeFor[K]()); {
	case zero.Kind() == reflect.String:
		return func(key K) string { return reflect.ValueOf(key).String() }
	case zero.CanInt():
		return func(key K) string { return strconv.FormatInt(reflect.ValueOf(key).Int(), 10) }
	case zero.CanUint():
		return func(key K) string { return strconv.FormatUint(reflect.ValueOf(key).Uint(), 10) }
	}
	return nil
}

func marshal[V any](value V) ([]byte, error) {
	switch raw := any(&value).(type) {
	case *string:
		return []byte(*raw), nil
	case *[]byte:
		return *raw, nil
	}
	return json.Marshal(&value)
}

func unmarshal[V any](data []byte) (value V, err error) {
	switch raw := any(&value).(type) {
	case *string:
		*raw = string(data)
	case *[]byte:
		*raw = data
	default:
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// lostInJSON names a part of t that would not survive JSON, so that the node
// that loaded a value and the nodes that read it would disagree. A field tagged
// "-" is left out on purpose.
func lostInJSON(t reflect.Type, seen map[reflect.Type]bool) string {
	pointer := reflect.PointerTo(t)
	if seen[t] || pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return ""
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128:
		return "a value of type " + t.String()
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return lostInJSON(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("json") == "-" {
				continue
			}
			if !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct) {
				return fmt.Sprintf("the field %s of %v", field.Name, t)
			}
			if part := lostInJSON(field.Type, seen); part != "" {
				return part
			}
		}
	}
	return ""
}
