package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

func (c Config) checkAddresses() error {
	if err := cmp.Or(checkAddress("Listen", c.Listen), checkAddress("Admin", c.Admin)); err != nil {
		return err
	}
	if c.Listen == c.Admin && !strings.HasSuffix(c.Admin, ":0") {
		return fmt.Errorf("the Listen and Admin addresses are both %q", c.Listen)
	}
	if c.Upstream == "" { // a flag may yet give it
		return nil
	}
	_, err := parseUpstream(c.Upstream)
	return err
}

func checkAddress(field, address string) error {
	if _, port, err := net.SplitHostPort(address); err != nil || !isPort(port) {
		return fmt.Errorf("%s is %q, and must be an address such as 127.0.0.1:8080 or :8080", field, address)
	}
	return nil
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// parseUpstream refuses a bare port, which would be looked up as a host's name.
func parseUpstream(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" ||
		u.Hostname() == "" || isPort(u.Hostname()) || u.Port() != "" && !isPort(u.Port()) {
		return nil, errors.New("the Upstream must be a URL such as http://127.0.0.1:9000, with no password or query")
	}
	return u, nil
}

// loops reports whether upstream plainly leads back to the listen address.
func loops(listen string, upstream *url.URL) bool {
	host, port, _ := net.SplitHostPort(strings.Replace(listen, "localhost", "127.0.0.1", 1))
	target := strings.Replace(upstream.Hostname(), "localhost", "127.0.0.1", 1)
	everywhere := host == "" || parseAddr(host).IsUnspecified()
	return port == upstream.Port() && (host == target || everywhere && parseAddr(target).IsLoopback())
}
