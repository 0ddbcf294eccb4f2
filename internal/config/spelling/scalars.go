package spelling

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// A Rate is a number of calls per second. It reads 100, 100/s, 6k/min, 1/250ms,
// "5 per hour" and "100 rps". A float64 field named Rate is read as one.
type Rate float64

var rateForm = regexp.MustCompile(`(?i)^(.+?)\s*(?:[rq]ps|(?:r|req|requests?|calls?)?\s*(?:/|\bper\b)\s*(.+))?$`)

// UnmarshalText reads a rate.
func (r *Rate) UnmarshalText(text []byte) error {
	bad := fmt.Errorf("want a rate such as 100/s or 6k/min, not %.40q", text)
	parts := rateForm.FindStringSubmatch(string(text))
	if parts == nil || strings.Contains(parts[1], "%") {
		return bad
	}
	count, ok := parseNumber(parts[1])
	period := time.Second
	if unit := parts[2]; unit != "" {
		if unit[0] > '9' { // a bare unit is one of it
			unit = "1" + unit
		}
		period, _ = ParseDuration(unit)
	}
	if !ok || period <= 0 {
		return bad
	}
	*r = Rate(count / period.Seconds())
	return nil
}

// MarshalText writes the rate per second, or per minute or hour if only that is whole.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r Rate) String() string {
	for _, per := range []struct {
		unit    string
		seconds float64
	}{{"s", 1}, {"min", 60}, {"h", 3600}} {
		if count := math.Round(float64(r) * per.seconds); count/per.seconds == float64(r) {
			return formatNumber(count) + "/" + per.unit
		}
	}
	return formatNumber(float64(r)) + "/s"
}

func formatNumber(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

// A capital M is a million. A small one could be milli or minutes.
var numberForm = regexp.MustCompile(`^([-+]?[\d_.]+(?:[eE][-+]?\d+)?)\s*([kKM%]?)$`)

// parseNumber reads 1500, 1_500, 1.5e3, 1.5k, 2M and 40%.
func parseNumber(text string) (float64, bool) {
	parts := numberForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	exponent := map[string]string{"k": "e3", "K": "e3", "M": "e6", "%": "e-2"}[parts[2]]
	f, err := strconv.ParseFloat(parts[1]+exponent, 64)
	return f, err == nil
}

var (
	durationTerm = regexp.MustCompile(`([\d.]+)\s*([a-zµμ]+)\s*`)
	longUnits    = map[string]string{
		"msec": "ms", "millisecond": "ms", "usec": "us", "microsecond": "us",
		"sec": "s", "second": "s", "min": "m", "minute": "m", "hr": "h", "hour": "h",
	}
)

// ParseDuration reads what [time.ParseDuration] does, in any letter case, and
// also "1.5 s", "2 min", "30 seconds" and "1d". A bare number is an error.
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(durationTerm.ReplaceAllStringFunc(strings.ToLower(text), func(term string) string {
		parts := durationTerm.FindStringSubmatch(term)
		count, unit := parts[1], strings.TrimSuffix(parts[2], "s")
		if unit == "d" || unit == "day" {
			return strings.Repeat(count+"h", 24)
		}
		if short, ok := longUnits[unit]; ok {
			return count + short
		}
		return count + parts[2]
	}))
	if err != nil {
		return 0, fmt.Errorf("want a duration with its unit, such as 250ms or 1.5s, not %.40q", text)
	}
	return d, nil
}

// FormatDuration writes 5m for 5m0s, and 2h for 2h0m0s.
func FormatDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func decodeScalar(n *yaml.Node, v reflect.Value) error {
	if n.Kind != yaml.ScalarNode {
		return mismatch(n, "one value")
	}
	text := strings.TrimSpace(n.Value)
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := ParseDuration(text)
		v.SetInt(int64(d))
		return err
	case v.Kind() == reflect.String:
		v.SetString(n.Value)
	case v.Kind() == reflect.Bool:
		i, err := OneOf(text, "false", "true", "no", "yes", "off", "on")
		if err != nil {
			return mismatch(n, "true or false")
		}
		v.SetBool(i%2 == 1)
	case v.CanFloat():
		f, ok := parseNumber(text)
		if !ok {
			return mismatch(n, "a number such as 1500, 0.4 or 40%")
		}
		v.SetFloat(f)
	default:
		if !setInteger(v, text) {
			return mismatch(n, "a whole number in range")
		}
	}
	return nil
}

func setInteger(v reflect.Value, text string) bool {
	// Beyond 2^53 a float64 drops digits, so such numbers are read as written.
	if f, ok := parseNumber(text); ok && math.Abs(f) < 1<<53 && !strings.HasSuffix(text, "%") {
		text = formatNumber(f)
	}
	switch {
	case v.CanInt():
		i, err := strconv.ParseInt(text, 10, v.Type().Bits())
		v.SetInt(i)
		return err == nil
	case v.CanUint():
		u, err := strconv.ParseUint(text, 10, v.Type().Bits())
		v.SetUint(u)
		return err == nil
	}
	return false
}
