// Package check words the errors of invalid settings in one way.
package check

import (
	"cmp"
	"fmt"
	"regexp"
)

// Range returns an error that names field unless low <= value <= high.
// NaN is in no range.
func Range[T cmp.Ordered](field string, value, low, high T) error {
	if value >= low && value <= high {
		return nil
	}
	return fmt.Errorf("%s is %v, and must be from %v to %v", field, value, low, high)
}

// Optional is Range for a field whose zero value selects a default.
func Optional[T cmp.Ordered](field string, value, low, high T) error {
	var zero T
	if value == zero {
		return nil
	}
	return Range(field, value, low, high)
}

// A name has no colon, so that no user's key can reach another name's state.
var redisName = regexp.MustCompile(`^[\w./-]{1,128}$`)

// RedisName returns an error unless name, a field called Name, can be part of a key.
func RedisName(name string) error {
	if redisName.MatchString(name) {
		return nil
	}
	return fmt.Errorf(`Name is %.40q, and must be 1 to 128 letters, digits and "_-./"`, name) //nolint:staticcheck // begins with a field's name
}

// First returns the first error in errs, prefixed with the package's name.
func First(pkg string, errs ...error) error {
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("%s: %w", pkg, err)
	}
	return nil
}
