// Package enum spells the values of enumerations whose names are listed in order.
package enum

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Name returns the name of value, or its number if it has none.
func Name[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return strconv.Itoa(int(value))
	}
	return names[value]
}

// Parse reads a name in any letter case. After an error *into is unchanged.
func Parse[T ~uint8](names []string, text []byte, into *T) error {
	i := slices.Index(names, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%.40q is not one of %s", text, strings.Join(names, ", "))
	}
	*into = T(i)
	return nil
}
