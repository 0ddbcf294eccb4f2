package rig

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// maxConns bounds a client's sockets. A call that would need another is lost.
const maxConns = 8000

// An HTTPClient sends one GET over and over. It is lighter than
// [http.Client], because a call uses no goroutine but its own.
type HTTPClient struct {
	addr    string
	request []byte

	mu   sync.Mutex
	idle []*conn
	busy int
}

type conn struct {
	net.Conn
	reader *bufio.Reader
}

// NewHTTPClient returns a client of target, which is an address and perhaps a path.
// It sends header if that is not nil.
func NewHTTPClient(target string, header http.Header) *HTTPClient {
	addr, path, _ := strings.Cut(target, "/")
	request := bytes.NewBufferString("GET /" + path + " HTTP/1.1\r\nHost: " + addr + "\r\n")
	_ = header.Write(request) // a buffer cannot fail
	request.WriteString("\r\n")
	return &HTTPClient{addr: addr, request: request.Bytes()}
}

// Call is a [Caller]. It hangs up at the deadline, as real clients do.
func (h *HTTPClient) Call(deadline time.Time) Answer {
	c, ok := h.take()
	defer func() { h.put(c) }()
	if !ok {
		return Lost
	}
	if c == nil {
		socket, err := (&net.Dialer{Deadline: deadline, KeepAlive: -1}).Dial("tcp", h.addr)
		if err != nil {
			return Lost
		}
		c = &conn{socket, bufio.NewReaderSize(socket, 512)}
	}
	status, err := c.exchange(h.request, deadline)
	if err != nil {
		c.Close()
		c = nil
	}
	return AnswerOf(status)
}

// AnswerOf is the answer that an HTTP status stands for.
func AnswerOf(status int) Answer {
	switch status {
	case http.StatusOK:
		return Served
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		return Refused
	default:
		return Lost
	}
}

func (c *conn) exchange(request []byte, deadline time.Time) (status int, err error) {
	if err := c.SetDeadline(deadline); err != nil {
		return 0, err
	}
	if _, err := c.Write(request); err != nil {
		return 0, err
	}
	resp, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return 0, err
	}
	return resp.StatusCode, nil
}

// take returns an idle connection or nil, and whether the call may go ahead.
func (h *HTTPClient) take() (c *conn, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.busy++
	if last := len(h.idle) - 1; last >= 0 {
		c, h.idle = h.idle[last], h.idle[:last]
	}
	return c, c != nil || h.busy <= maxConns
}

func (h *HTTPClient) put(c *conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.busy--; c != nil {
		h.idle = append(h.idle, c)
	}
}

// Close closes the connections. No call may be under way.
func (h *HTTPClient) Close() {
	for _, c := range h.idle {
		c.Close()
	}
	h.idle = nil
}
