package trace

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"time"
)

// vegetaResults reads the binary form that "vegeta attack" writes.
type vegetaResults struct {
	decoder *gob.Decoder
	count   int
}

func newGob(in io.Reader) *vegetaResults { return &vegetaResults{decoder: gob.NewDecoder(in)} }

func (*vegetaResults) describe() string { return "vegeta results" }
func (*vegetaResults) ends() bool       { return false }

func (v *vegetaResults) next() (record, error) {
	var result struct { // gob skips the other fields, bodies among them
		Timestamp time.Time
		Latency   time.Duration
	}
	v.count++
	switch err := v.decoder.Decode(&result); {
	case errors.Is(err, io.EOF):
		return record{}, io.EOF
	case err != nil:
		return record{}, fmt.Errorf("result %d: %w", v.count, err)
	case math.Abs(float64(result.Timestamp.Unix()))*1e9 > farthest || result.Latency < 0 || result.Latency > longestCall:
		return record{}, fmt.Errorf("result %d: its time or latency is out of range", v.count)
	}
	return record{time.Duration(result.Timestamp.UnixNano()), result.Latency}, nil
}
