// Package display writes figures for people to read.
package display

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/weir/weir/internal/config/spelling"
)

// Round keeps the given number of significant digits.
func Round(f float64, digits int) float64 {
	f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'g', digits, 64), 64)
	return f
}

// Duration keeps three digits, or whole seconds: 12.3ms, 1.5s, 57m16s, 2h.
func Duration(d time.Duration) string {
	if d >= time.Minute {
		return spelling.FormatDuration(d.Round(time.Second))
	}
	return time.Duration(Round(float64(d), 3)).String()
}

// Percent writes a share with one decimal.
func Percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// Count groups thousands, and keeps three digits of a small number.
func Count(n float64) string {
	if n < 100 {
		return strconv.FormatFloat(Round(n, 3), 'f', -1, 64)
	}
	return message.NewPrinter(language.English).Sprint(int64(math.Round(n)))
}

// Calls writes a number of them.
func Calls(n int) string {
	if n == 1 {
		return "1 call"
	}
	return Count(float64(n)) + " calls"
}

// Text spells out whatever in s would act on a terminal instead of showing, such
// as an escape sequence, a new line or a change of direction.
func Text(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Table aligns the first labels columns to the left, and the rest to the right. Cells stay [Text].
func Table(w io.Writer, labels int, rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(Text(cell)))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			if i < labels {
				fmt.Fprintf(&line, "%-*s  ", widths[i], Text(cell))
			} else {
				fmt.Fprintf(&line, " %*s  ", widths[i], Text(cell))
			}
		}
		fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
	}
}
