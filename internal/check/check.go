// Package check validates settings, and words their errors in one way.
package check

import (
	"cmp"
	"fmt"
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

// First returns the first error in errs, prefixed with the package's name.
func First(pkg string, errs ...error) error {
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("%s: %w", pkg, err)
	}
	return nil
}
