package proxy

import (
	"net"
	"time"
)

// stallListener cuts off clients that stop taking what is written to them.
type stallListener struct {
	net.Listener
	proxy *Proxy
}

func (l stallListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &stallConn{conn, l.proxy}, nil
}

// stallConn hides the connection's ReadFrom, so that every write has its deadline.
type stallConn struct {
	net.Conn
	proxy *Proxy
}

func (c *stallConn) Write(p []byte) (int, error) {
	stall := c.proxy.settings.Load().Timeouts.Stall
	_ = c.SetWriteDeadline(time.Now().Add(stall)) // the write reports a broken connection
	return c.Conn.Write(p)
}

// CloseWrite lets net/http get its answer to a client that is still sending.
func (c *stallConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
