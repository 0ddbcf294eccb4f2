package trace

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

// A clock reads a column of times: numbers, or dates in a usual layout. A date
// with no zone is taken as UTC, since only the gaps between calls matter.
type clock struct {
	quantity
	layout string // the last that fitted
	fixed  bool   // it was given

	// While day and month cannot be told apart, either reading gives the same gaps
	// within one day. The other reading is then kept as a check.
	twin   string
	offset time.Duration // between the two readings

	lastText string
	last     time.Duration
}

func newClock(column names, c Config) clock {
	k := clock{layout: c.TimeLayout, fixed: c.TimeLayout != ""}
	if column != nil {
		k.unit = cmp.Or(c.TimeUnit, column[0].unit)
	}
	return k
}

const nginxLayout = "02/Jan/2006:15:04:05 -0700"

// layouts pairs each with its twin, if it has one, that swaps day and month.
// Parse accepts a fraction after the seconds by itself.
var layouts = func() [][2]string {
	all := [][2]string{{time.RFC3339}, {nginxLayout}, {"02/Jan/2006:15:04:05"}, {time.RFC1123Z}, {time.RFC1123}, {time.UnixDate}, {time.ANSIC}, {"20060102T150405Z07:00"}}
	for _, date := range [][2]string{
		{"2006-1-2T"}, {"2006-1-2 "}, {"2006/1/2 "}, {"2.1.2006 "}, {"2.1.06 "}, {"2 Jan 2006 "}, {"2-Jan-2006 "}, {"2-Jan-06 "}, {"Jan 2, 2006 "}, {"Jan 2, 2006, "}, {"January 2, 2006 "},
		{"1/2/2006 ", "2/1/2006 "}, {"1/2/06 ", "2/1/06 "}, {"1-2-2006 ", "2-1-2006 "},
	} {
		for _, hour := range []string{"15:04:05", "3:04:05 PM", "15:04", "3:04 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " -0700 MST"} {
				if date[1] == "" {
					all = append(all, [2]string{date[0] + hour + zone})
				} else {
					all = append(all, [2]string{date[0] + hour + zone, date[1] + hour + zone}, [2]string{date[1] + hour + zone, date[0] + hour + zone})
				}
			}
		}
	}
	return all
}()

func (c *clock) read(text string) (at time.Duration, err error) {
	if len(text) > 2 && text[0] == '[' && text[len(text)-1] == ']' && !strings.HasPrefix(c.layout, "[") { // as in an access log
		text = text[1 : len(text)-1]
	}
	if text == c.lastText && text != "" {
		return c.last, nil
	}
	if at, err = c.parse(text); err == nil {
		c.lastText, c.last = text, at
	}
	return at, err
}

func (c *clock) parse(text string) (time.Duration, error) {
	if c.layout == "" {
		if at, err := c.count(text); !errors.Is(err, errNotNumber) {
			return at, err
		}
	}
	at, ok := parseDate(c.layout, text)
	if other, fits := parseDate(c.twin, text); c.twin != "" && (ok || fits) && (ok != fits || other-at != c.offset) {
		return 0, fatal{fmt.Errorf("day and month could be either way round before %.40q: give --time-layout %q or %q", text, c.layout, c.twin)}
	}
	if ok {
		return at, nil
	}
	if c.fixed {
		return 0, fmt.Errorf("%.40q does not fit the layout %q", text, c.layout)
	}
	return c.search(text)
}

// search finds the layout of text. It may differ from the last, but never in the
// order of day and month, and a column of numbers has none.
func (c *clock) search(text string) (time.Duration, error) {
	for _, pair := range layouts {
		if c.layout == "" && c.lastText != "" || !strings.ContainsAny(text, ":T") {
			break
		}
		at, ok := parseDate(pair[0], text)
		if !ok || pair[1] != "" && c.layout != "" && pair[0][:4] != c.layout[:4] {
			continue
		}
		if other, fits := parseDate(pair[1], text); fits && (c.layout == "" || c.twin != "") {
			c.twin, c.offset = pair[1], other-at
		}
		c.layout, c.unit = pair[0], 0
		return at, nil
	}
	return 0, fmt.Errorf("%.40q is not a date with a time of day, or a number (--time-layout can say how to read it)", text)
}

func parseDate(layout, text string) (time.Duration, bool) {
	if layout == "" {
		return 0, false
	}
	t, err := time.Parse(layout, text)
	if t.Year() == 0 { // a given layout has none
		t = t.AddDate(2000, 0, 0)
	}
	return time.Duration(t.UnixNano()), err == nil && math.Abs(float64(t.Unix()))*1e9 < farthest
}

// count reads a number. If its unit is not known, only a Unix time of this era
// shows it, by its size. Zero needs none.
func (c *clock) count(text string) (time.Duration, error) {
	whole, fraction, err := c.number(text)
	if err != nil {
		return 0, err
	}
	value := float64(whole) + fraction
	for unit := time.Second; c.unit == 0 && value != 0; unit /= 1000 {
		switch seconds := value * unit.Seconds(); {
		case seconds > earliestUnix && seconds < latestUnix && strings.Contains(text, "E+") && len(text) < len("1.234567890E+09"):
			return 0, fatal{fmt.Errorf("%.40s has lost its last digits, as in a spreadsheet: use the original file", text)}
		case seconds > earliestUnix && seconds < latestUnix:
			c.unit = unit
		case value > 36526 && value < 73050: // 2000 to 2100
			return 0, fatal{fmt.Errorf("%.40s could be seconds or a spreadsheet's date: give --time-unit 1s or 1d", text)}
		case unit == time.Nanosecond:
			return 0, fatal{fmt.Errorf("%.40s has no unit: give one, as in --time-unit 1s or --time-unit 1ms", text)}
		}
	}
	return c.scale(text, whole, fraction)
}

// A Unix time is known as one from 1990 to 2096.
const earliestUnix, latestUnix = 6.3e8, 4e9
