package proxy

import (
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// chunkBytes is the unit in which bodies are read and copied.
	chunkBytes = 32 << 10
	// readAheadChunks makes 1 MiB, which holds nearly every API call.
	readAheadChunks = 32
	// sharedChunks makes 256 MiB for all requests, beyond the first chunk of each.
	sharedChunks = 8192
)

// An upload is a request's body. Its start is read before any gate is asked, so
// that a client that sends slowly holds neither a slot nor the upstream.
type upload struct {
	client io.Reader
	conn   *http.ResponseController
	stall  time.Duration
	ahead  net.Buffers
	size   int64 // of what was read ahead
	// onWait, if set, is told when a Read starts and stops waiting for the client.
	onWait func(waiting bool)
	// complete and failed say how reading from the client has ended.
	complete, failed atomic.Bool

	mu       sync.Mutex
	deadline time.Time
	closed   bool // the connection may have gone on to another request
}

func newUpload(w http.ResponseWriter, r *http.Request, stall time.Duration) *upload {
	u := &upload{client: r.Body, conn: http.NewResponseController(w), stall: stall}
	u.allow() // net/http reads on by itself if the body is not used
	return u
}

// allow gives the client its time for the next chunk, unless the upload is closed.
func (u *upload) allow() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.closed {
		u.deadline = time.Now().Add(u.stall)
		_ = u.conn.SetReadDeadline(u.deadline) // the read reports a broken connection
	}
	return !u.closed
}

// readAhead reads as much as it may of a body of the given length, which is
// negative if unknown. It returns the number of chunks that it added to used,
// which the caller must take off again.
func (u *upload) readAhead(length int64, used *atomic.Int64) (taken int64, err error) {
	for len(u.ahead) < readAheadChunks && !u.complete.Load() && err == nil {
		if len(u.ahead) > 0 {
			if taken++; used.Add(1) > sharedChunks {
				break
			}
			u.allow()
		}
		size := int64(chunkBytes)
		if length >= 0 {
			size = min(size-1, length-u.size) + 1 // with room to meet the end
		}
		chunk, filled := make([]byte, size), 0
		for n := 0; filled < len(chunk) && err == nil; filled += n {
			n, err = u.note(u.client.Read(chunk[filled:]))
		}
		u.ahead, u.size = append(u.ahead, chunk[:filled]), u.size+int64(filled)
	}
	if err == io.EOF {
		err = nil
	}
	return taken, err
}

func (u *upload) note(n int, err error) (int, error) {
	if err == io.EOF {
		u.complete.Store(true) // and net/http has lifted the deadline
	} else if err != nil {
		u.failed.Store(true)
	}
	return n, err
}

func (u *upload) Read(p []byte) (int, error) {
	if n, _ := u.ahead.Read(p); n > 0 {
		return n, nil
	}
	if u.complete.Load() {
		return 0, io.EOF
	}
	if !u.allow() {
		return 0, http.ErrBodyReadAfterClose
	}
	u.onWait(true)
	defer u.onWait(false)
	return u.note(u.client.Read(p))
}

func (u *upload) Close() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	return nil
}

// refuse answers a request whose body did not arrive.
func (u *upload) refuse(w http.ResponseWriter) {
	status := http.StatusBadRequest
	u.mu.Lock()
	if !time.Now().Before(u.deadline) {
		status = http.StatusRequestTimeout
	}
	u.mu.Unlock()
	closeIfUnread(w, u)
	http.Error(w, "weir: the request's body did not arrive", status)
}

// closeIfUnread keeps net/http from reading the rest of a body before it answers.
func closeIfUnread(w http.ResponseWriter, u *upload) {
	if u != nil && !u.complete.Load() {
		w.Header().Set("Connection", "close")
	}
}
