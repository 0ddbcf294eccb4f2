package proxy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/config/spelling"
)

const (
	// subscriberBits is the size of the IPv6 network that one subscriber gets.
	subscriberBits = 64
	// maxTenantBytes is well above any account name, and fits the upstream's header once escaped.
	maxTenantBytes = 256
)

// A Network is an address range, spelled 10.0.0.0/8, or one address.
type Network netip.Prefix

// UnmarshalText reads a network.
func (n *Network) UnmarshalText(text []byte) error {
	prefix, err := netip.ParsePrefix(string(text))
	if addr, notAddr := netip.ParseAddr(string(text)); notAddr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return fmt.Errorf("want an address or a range such as 10.0.0.0/8, not %.60q", text)
	}
	*n = Network(prefix)
	return nil
}

// A client is who a request comes from.
type client struct {
	addr netip.Addr
	// relayed is set if the connection is from a trusted address, and trusted if
	// the client itself is. So a balancer passes on nobody's claim to a priority.
	relayed, trusted bool
}

// clientOf follows X-Forwarded-For back for as long as its authors are trusted.
func clientOf(r *http.Request, trusted []Network) client {
	trusts := func(addr netip.Addr) bool {
		return slices.ContainsFunc(trusted, func(n Network) bool { return netip.Prefix(n).Contains(addr) })
	}
	c := client{addr: parseAddr(r.RemoteAddr)}
	c.relayed = trusts(c.addr)
	c.trusted = c.relayed
	for hops := strings.Join(r.Header["X-Forwarded-For"], ","); c.trusted && hops != ""; {
		comma := strings.LastIndexByte(hops, ',')
		addr := parseAddr(strings.TrimSpace(hops[comma+1:]))
		if c.trusted = trusts(addr); addr.IsValid() {
			c.addr = addr
		}
		hops = hops[:max(comma, 0)]
	}
	return c
}

// parseAddr reads an address with or without brackets and a port, or returns the zero Addr.
func parseAddr(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return addr.Unmap().WithZone("")
}

func hostname(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// A Source is the part of a request that gives its key or tenant: "client_ip",
// "host" or "header:NAME". The zero Source gives nothing.
type Source struct {
	part   part
	header string
}

type part uint8

const (
	fromClientIP part = iota + 1
	fromHost
	fromHeader
)

var headerName = regexp.MustCompile(`^[\w-]+$`)

// UnmarshalText reads a source.
func (s *Source) UnmarshalText(text []byte) error {
	name, header, _ := strings.Cut(string(text), ":")
	i, err := spelling.OneOf(name, "client_ip", "host", "header")
	source := Source{fromClientIP + part(i), http.CanonicalHeaderKey(strings.TrimSpace(header))}
	if err != nil || (source.part == fromHeader) != headerName.MatchString(source.header) {
		return fmt.Errorf("want client_ip, host or header:NAME, not %.60q", text)
	}
	if *s = source; s.header == "Host" { // which net/http keeps out of the headers
		*s = Source{part: fromHost}
	}
	return nil
}

func (s Source) of(r *http.Request, c client) string {
	switch s.part {
	case fromClientIP:
		if c.addr.Is6() {
			return netip.PrefixFrom(c.addr, subscriberBits).Masked().String()
		}
		return c.addr.String()
	case fromHost:
		return hostname(r.Host)
	case fromHeader:
		return r.Header.Get(s.header)
	}
	return ""
}

func (s Source) tenant(r *http.Request, c client) string {
	tenant := s.of(r, c)
	return tenant[:min(len(tenant), maxTenantBytes)]
}

// key hashes a header, which may be long or secret: keys are kept, and shown.
func (s Source) key(r *http.Request, c client) string {
	key := s.of(r, c)
	if s.part != fromHeader || key == "" {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:16])
}
