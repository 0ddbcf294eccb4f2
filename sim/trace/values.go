package trace

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/config/spelling"
)

const (
	day = 24 * time.Hour
	// farthest keeps the difference of any two times, and a duration, from overflowing.
	farthest = 4e18
	// longestCall tells a latency from a timestamp in the wrong column or unit.
	longestCall = 7 * day
	// maxTokens is far more than any model's context holds.
	maxTokens = 1e9
)

var errNotNumber = errors.New("not a number")

// A quantity reads a column of numbers, as a spreadsheet in any locale saves them.
type quantity struct {
	unit time.Duration
	// mark is the decimal mark, once a value has shown it.
	mark byte
	// semicolons separate the columns, as they do where the mark is a comma.
	semicolons bool
}

var (
	grouped = map[byte]*regexp.Regexp{
		'.': regexp.MustCompile(`^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`),
		',': regexp.MustCompile(`^-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$`),
	}
	spaces = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "")
)

// plain rewrites a number with a decimal point and no groups.
func (q *quantity) plain(text string) (string, error) {
	if numberLength(text) == len(text) && (q.mark == '.' || !strings.Contains(text, ".")) {
		return text, nil
	}
	if strings.ContainsFunc(text, func(r rune) bool { return (r < '0' || r > '9') && !strings.ContainsRune(".,-+eE '\u00a0\u202f", r) }) ||
		strings.LastIndexByte(text, '-') > 0 && !strings.ContainsAny(text, "eE") {
		return "", errNotNumber
	}
	if strings.ContainsAny(text, " '\u00a0\u202f") {
		text = spaces.Replace(text)
	}
	comma, point := strings.LastIndexByte(text, ','), strings.LastIndexByte(text, '.')
	if comma < 0 && (point < 0 || q.mark == '.') {
		return text, nil
	}
	mark, other := byte('.'), byte(',')
	if comma > point {
		mark, other = other, mark
	}
	if grouped[other].MatchString(text) { // its last separator may set off thousands
		switch {
		case strings.Count(text, string(mark)) > 1:
			mark = other
		case q.mark != 0:
			mark = q.mark
		case !q.semicolons:
			mark = '.'
		case mark == '.':
			return "", fatal{fmt.Errorf("the point in %.40q could set off decimals or thousands: save the file with commas between columns", text)}
		}
	}
	if q.mark = cmp.Or(q.mark, mark); q.mark != mark || strings.Count(text, string(mark)) > 1 {
		return "", fmt.Errorf("%.40q is not written like the numbers before it", text)
	}
	if mark == ',' {
		return strings.Replace(strings.ReplaceAll(text, ".", ""), ",", ".", 1), nil
	}
	return strings.ReplaceAll(text, ",", ""), nil
}

// number splits off the whole part, since a float64 would drop a Unix time's last digits.
func (q *quantity) number(text string) (whole int64, fraction float64, err error) {
	if text, err = q.plain(text); err != nil {
		return 0, 0, err
	}
	before, after, _ := strings.Cut(text, ".")
	if whole, err = strconv.ParseInt(before, 10, 64); err == nil && after == "" {
		return whole, 0, nil
	} else if err == nil && text[0] != '-' {
		if digits, err := strconv.ParseUint(after, 10, 64); err == nil {
			return whole, float64(digits) / math.Pow10(len(after)), nil
		}
	}
	if fraction, err = strconv.ParseFloat(text, 64); err != nil {
		return 0, 0, errNotNumber
	}
	return 0, fraction, nil
}

func (q *quantity) scale(text string, whole int64, fraction float64) (time.Duration, error) {
	if math.Abs(float64(whole)+fraction)*float64(q.unit) > farthest {
		return 0, fmt.Errorf("%.40s × %v is out of range", text, q.unit)
	}
	return time.Duration(whole)*q.unit + time.Duration(math.Round(fraction*float64(q.unit))), nil
}

// duration reads a number of units, or a time with its own unit, such as 12ms.
func (q *quantity) duration(text string) (d time.Duration, err error) {
	whole, fraction, err := q.number(text)
	switch {
	case errors.Is(err, errNotNumber):
		if d, err = time.ParseDuration(text); err != nil {
			d, err = spelling.ParseDuration(text)
		}
		if err != nil {
			return 0, fmt.Errorf("%.40q is not a duration", text)
		}
	case err != nil:
		return 0, err
	case q.unit == 0 && (whole != 0 || fraction != 0):
		return 0, fatal{fmt.Errorf("%.40s has no unit: give one, as in --duration-unit 1ms", text)}
	default:
		d, err = q.scale(text, whole, fraction)
	}
	if err == nil && (d < 0 || d > longestCall) {
		return 0, fmt.Errorf("%.40s makes a call of %v, which is not from 0 to a week", text, d)
	}
	return d, err
}
