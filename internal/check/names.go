package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// NameOf returns the name of an enumeration's value, or its number if it has none.
func NameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return strconv.Itoa(int(value))
	}
	return names[value]
}

// ParseName reads a name in any letter case. After an error *into is unchanged.
func ParseName[T ~uint8](names []string, text []byte, into *T) error {
	i := slices.Index(names, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%.40q is not one of %s", text, strings.Join(names, ", "))
	}
	*into = T(i)
	return nil
}
