package weir

import "strconv"

// name spells the value of an enumeration whose names are listed in order.
func name(names []string, index int) string {
	if index < 0 || index >= len(names) {
		return strconv.Itoa(index)
	}
	return names[index]
}
