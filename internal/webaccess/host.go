// Package webaccess holds the access rules of every HTTP server in this module.
//
// Each request must pass [HostList.Allows]. A server without a token then
// accepts only a request that passes [IsLocalRequest], and listens only on
// loopback. A server with a token requires it of every request.
package webaccess

import (
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
)

// A HostList is the additional names and IP addresses that a server answers to.
type HostList []string

var hostNamePattern = regexp.MustCompile(`^[a-z0-9_.-]+$`)

// NewHostList validates and normalizes names. It ignores their ports.
func NewHostList(names ...string) (HostList, error) {
	var hosts HostList
	for _, name := range names {
		host := normalizeHost(name)
		_, err := netip.ParseAddr(host)
		if err != nil && !hostNamePattern.MatchString(host) {
			return nil, base.Invalidf("host %q must be a name like stores.example.com or an IP address", name)
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

// Allows reports whether the Host header of r is a loopback name, a listed host
// or the IP address that r arrived on. This prevents DNS rebinding. The port is
// not compared, since tunnels and containers change it.
func (l HostList) Allows(r *http.Request) bool {
	host := normalizeHost(r.Host)
	if IsLoopback(host) || slices.Contains(l, host) {
		return true
	}
	local, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return isTCP && host == local.IP.String()
}

var proxyHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip"}

// IsLocalRequest reports whether r has a loopback peer, a loopback Host header
// and no header that a proxy adds.
func IsLocalRequest(r *http.Request) bool {
	isProxied := slices.ContainsFunc(proxyHeaders, func(name string) bool { return r.Header.Get(name) != "" })
	return !isProxied && IsLoopback(r.RemoteAddr) && IsLoopback(r.Host)
}

// IsLoopback reports whether address, with or without a port, is localhost or a
// loopback IP address.
func IsLoopback(address string) bool {
	host := normalizeHost(address)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// GetListenHosts returns the host of a listen address, which a server adds to
// its [HostList]. It returns none for a wildcard address.
func GetListenHosts(address string) []string {
	host := normalizeHost(address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return nil
	}
	return []string{host}
}

// normalizeHost returns the host of address in the form that is compared.
func normalizeHost(address string) string {
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.Trim(port, "0123456789") != "" {
		host = address
	}
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return ip.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}
