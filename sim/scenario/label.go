package scenario

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/display"
)

// maxLabel bounds a name, which is copied into every request and row that bears it.
const maxLabel = 256

// A label is a name as it will be printed: on one line, and with no control characters.
type label string

func (l *label) UnmarshalText(text []byte) error {
	if len(text) > maxLabel {
		return fmt.Errorf("%.40q is %d bytes long, and the limit for a name is %d", text, len(text), maxLabel)
	}
	*l = label(oneLine(string(text)))
	return nil
}

func oneLine(text string) string { return display.Text(strings.Join(strings.Fields(text), " ")) }
