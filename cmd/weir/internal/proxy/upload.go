package proxy

import (
	"errors"
	"io"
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

// chunkPool is also ReverseProxy's BufferPool.
type chunkPool struct{ free sync.Pool }

var chunks = chunkPool{sync.Pool{New: func() any { return new([chunkBytes]byte) }}}

func (p *chunkPool) Get() []byte  { return p.free.Get().(*[chunkBytes]byte)[:] }
func (p *chunkPool) Put(b []byte) { p.free.Put((*[chunkBytes]byte)(b)) }

// An upload is a request's body. Its start is read before any gate is asked, so
// that a client that sends slowly holds neither a slot nor the upstream.
type upload struct {
	client io.Reader
	conn   *http.ResponseController
	stall  time.Duration
	// onWait is told when a Read starts and stops waiting for the client.
	onWait func(waiting bool)
	// waited is the time that the chunk now arriving has taken, and got is its bytes so far.
	waited time.Duration
	got    int
	// complete and failed say how reading from the client has ended.
	complete, failed atomic.Bool

	// The transport may go on reading after the handler has returned. By then the
	// chunks, and perhaps the connection, are another request's.
	mu         sync.Mutex
	closed     bool
	deadline   time.Time
	ahead      [][]byte
	size, sent int // of the bytes in ahead
}

func newUpload(w http.ResponseWriter, r *http.Request, stall time.Duration) *upload {
	u := &upload{client: r.Body, conn: http.NewResponseController(w), stall: stall}
	if r.ContentLength < 0 && r.Trailer == nil {
		r.Trailer = http.Header{} // for copies of r to share, in case trailers come unannounced
	}
	u.allow() // net/http reads on by itself if the body is not used
	return u
}

// allow gives the client its time for the next chunk, unless the upload is closed.
func (u *upload) allow() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.closed && !u.complete.Load() { // after the end, a deadline would cancel the request
		u.deadline = time.Now().Add(u.stall - u.waited)
		_ = u.conn.SetReadDeadline(u.deadline) // the read reports a broken connection
	}
	return !u.closed
}

// readAhead reads as much of the body as it may. It returns the number of chunks
// that it added to used, which the caller must take off again.
func (u *upload) readAhead(used *atomic.Int64) (taken int64) {
	for len(u.ahead) < readAheadChunks && u.arriving() {
		if len(u.ahead) > 0 {
			if taken++; used.Add(1) > sharedChunks {
				break
			}
			u.allow()
		}
		u.ahead = append(u.ahead, chunks.Get())
		for room := u.ahead[len(u.ahead)-1]; len(room) > 0 && u.arriving(); {
			n, _ := u.note(u.client.Read(room))
			room, u.size = room[n:], u.size+n
		}
	}
	return taken
}

func (u *upload) arriving() bool { return !u.complete.Load() && !u.failed.Load() }

func (u *upload) note(n int, err error) (int, error) {
	if errors.Is(err, io.EOF) {
		u.complete.Store(true)
	} else if err != nil {
		u.failed.Store(true)
	}
	return n, err
}

func (u *upload) Read(p []byte) (int, error) {
	if n, left := u.replay(p, &u.sent); left {
		return n, nil
	}
	if !u.allow() {
		return 0, http.ErrBodyReadAfterClose
	}
	if u.complete.Load() {
		return 0, io.EOF
	}
	u.onWait(true)
	defer u.onWait(false)
	start := time.Now()
	n, err := u.note(u.client.Read(p))
	u.waited, u.got = u.waited+time.Since(start), u.got+n
	if u.got >= chunkBytes || u.size == 0 { // a stream, of which nothing was read ahead, need only not fall silent
		u.waited, u.got = 0, 0
	}
	return n, err
}

// replay copies out what was read ahead from *sent on, and reports whether any was left.
func (u *upload) replay(p []byte, sent *int) (n int, left bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed || *sent == u.size {
		return 0, false
	}
	chunk := u.ahead[*sent/chunkBytes][*sent%chunkBytes:]
	n = copy(p, chunk[:min(len(chunk), u.size-*sent)])
	*sent += n
	return n, true
}

// partlySent reports whether the upstream has been sent some of the body, but not all.
func (u *upload) partlySent() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.sent > 0 && (u.sent < u.size || !u.complete.Load())
}

// again is the GetBody of a request whose whole body was read ahead.
func (u *upload) again() (io.ReadCloser, error) { return io.NopCloser(&rerun{upload: u}), nil }

type rerun struct {
	upload *upload
	sent   int
}

func (r *rerun) Read(p []byte) (int, error) {
	if n, left := r.upload.replay(p, &r.sent); left {
		return n, nil
	}
	if r.sent < r.upload.size {
		return 0, http.ErrBodyReadAfterClose
	}
	return 0, io.EOF
}

func (u *upload) Close() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, chunk := range u.ahead {
		chunks.Put(chunk)
	}
	u.closed, u.ahead = true, nil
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
