package trace

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"
)

// A gob stream begins with the names of its type and first field.
var vegetaGob = regexp.MustCompile(`^(?s).{0,12}\x06Result.{0,12}\x06Attack`)

// results reads the binary form that "vegeta attack" writes, under the names of its JSON form.
type results struct {
	decoder *gob.Decoder
	count   int
	text    []byte
}

var gobNames = [...][]byte{[]byte("attack"), []byte("timestamp"), []byte("latency"), []byte("code"), []byte("method"), []byte("url")}

func (r *results) place() string { return fmt.Sprint("result ", r.count) }

func (r *results) next(visit visitor) error {
	var result struct { // gob skips the other fields, bodies among them
		Timestamp   time.Time
		Latency     time.Duration
		Code        uint16
		Method, URL string
	}
	r.count++
	if err := r.decoder.Decode(&result); errors.Is(err, io.EOF) {
		return io.EOF
	} else if err != nil {
		return fatal{err}
	}
	visit(gobNames[0], nil)
	visit(gobNames[1], result.Timestamp.UTC().AppendFormat(r.text[:0], time.RFC3339Nano))
	visit(gobNames[2], strconv.AppendInt(r.text[:0], int64(result.Latency), 10))
	visit(gobNames[3], strconv.AppendInt(r.text[:0], int64(result.Code), 10))
	visit(gobNames[4], append(r.text[:0], result.Method...))
	r.text = append(r.text[:0], result.URL...)
	visit(gobNames[5], r.text)
	return nil
}
