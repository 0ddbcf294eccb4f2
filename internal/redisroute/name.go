package redisroute

import (
	"fmt"
	"regexp"
)

// A name has no colon, so that no user's key can reach another name's state.
var validName = regexp.MustCompile(`^[\w./-]{1,128}$`)

// CheckName returns an error unless name, a field called Name, can be part of a key.
func CheckName(name string) error {
	if validName.MatchString(name) {
		return nil
	}
	return fmt.Errorf(`Name is %.40q, and must be 1 to 128 letters, digits and "_-./"`, name) //nolint:staticcheck // begins with a field's name
}
