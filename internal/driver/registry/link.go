package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/internal/base/problem"
)

const (
	// silence is how long a connection may carry nothing, in either direction.
	silence = time.Minute
	// maxRedirects is net/http's own limit, which the library's client lifts.
	maxRedirects = 10
)

// link is the transport under a login. It refuses plain HTTP where that was not allowed.
type link struct {
	*http.Transport
	host, root   string // A mirror's API may be below a path.
	plainAllowed bool
	// certificateTrouble is a file in certs.d that could not be used.
	certificateTrouble error

	plain atomic.Bool
	// isPrivileged is true once a request has had credentials, or has gone to a private network.
	isPrivileged atomic.Bool
	secrets      sync.Map // Of strings.
}

func newLink(host string, options Options) (*link, error) {
	if len(options.CA) > 0 && !x509.NewCertPool().AppendCertsFromPEM(options.CA) {
		return nil, problem.Usage.Errorf("--registry-ca holds no certificate; give it a PEM file")
	}
	stored := certificatesFor(host)
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if authorities := slices.Concat(stored.authorities, options.CA); len(authorities) > 0 {
		settings.RootCAs, _ = x509.SystemCertPool() // A system without CAs still gets the user's.
		if settings.RootCAs == nil {
			settings.RootCAs = x509.NewCertPool()
		}
		settings.RootCAs.AppendCertsFromPEM(authorities)
	}
	if !options.anonymous {
		settings.Certificates = stored.client
	}
	l := &link{host: host, root: options.root, plainAllowed: options.PlainHTTP, certificateTrouble: stored.trouble}
	l.isPrivileged.Store(len(settings.Certificates) > 0)
	l.Transport = &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSClientConfig:     settings,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 8,
		WriteBufferSize:     64 << 10,
		DisableCompression:  true,
		// After a long rest, a request must not take up a connection just as that is found silent.
		IdleConnTimeout: silence / 2,
	}
	return l, nil
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	plain := request.URL.Scheme == "http"
	if plain && !l.plainAllowed && !IsLoopback(request.URL.Host) {
		return nil, fmt.Errorf("%s would be reached by plain HTTP, which needs --registry-plain-http",
			request.URL.Host)
	}
	if redirectsBefore(request) >= maxRedirects {
		return nil, fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	if _, secret, ok := strings.Cut(request.Header.Get("Authorization"), " "); ok {
		l.secrets.Store(secret, true)
	}
	if l.root != "" && request.URL.Host == l.host && strings.HasPrefix(request.URL.Path, "/v2/") {
		request = request.Clone(request.Context())
		request.URL.Path = l.root + request.URL.Path
	}
	traced := httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{GotConn: l.notePeer})
	response, err := l.Transport.RoundTrip(request.WithContext(traced))
	response, err = l.proxyFor(request).Blame(request, response, err)
	if err != nil {
		return nil, err
	}
	// This is the one place that sees the headers of every answer, also those of the login.
	if err := asBusy(response); err != nil {
		return nil, err
	}
	if strings.Contains(request.URL.Path, "/manifests/") {
		l.plain.Store(plain)
	}
	return response, nil
}

// sharedAddresses are those of RFC 6598, which VPNs such as Tailscale use.
var sharedAddresses = netip.MustParsePrefix("100.64.0.0/10")

// notePeer counts another machine's private address as a credential, since it may be all that protects a registry.
func (l *link) notePeer(got httptrace.GotConnInfo) {
	peer, _ := netip.ParseAddrPort(got.Conn.RemoteAddr().String())
	own, _ := netip.ParseAddrPort(got.Conn.LocalAddr().String())
	if peer.Addr() != own.Addr() && (peer.Addr().IsPrivate() || sharedAddresses.Contains(peer.Addr())) {
		l.isPrivileged.Store(true)
	}
}

func redirectsBefore(request *http.Request) (count int) {
	for request != nil && request.Response != nil {
		request = request.Response.Request
		count++
	}
	return count
}

// proxyFor returns nil for a request that goes directly. A login or a blob may be on another host than the registry.
func (l *link) proxyFor(request *http.Request) *netfault.Proxy {
	proxy, err := l.Proxy(request)
	if err != nil || proxy == nil {
		return nil
	}
	if proxy.User != nil {
		l.isPrivileged.Store(true)
	}
	return netfault.EnvironmentProxy(proxy, request.URL)
}

// hide makes a login known to redact.
func (l *link) hide(config authn.AuthConfig) {
	if config == (authn.AuthConfig{}) {
		return
	}
	l.isPrivileged.Store(true)
	basic := base64.StdEncoding.EncodeToString([]byte(config.Username + ":" + config.Password))
	for _, secret := range []string{config.Password, config.IdentityToken, config.RegistryToken, basic} {
		l.secrets.Store(secret, true)
	}
}

// redact is for servers that quote the request in their complaint.
func (l *link) redact(text string) string {
	for key := range l.secrets.Range {
		if secret, _ := key.(string); secret != "" {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return text
}

// IsLoopback reports whether HOST or HOST:PORT is this machine by its very name.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || net.ParseIP(host).IsLoopback()
}

// dial tries IPv4 first for localhost: at ::1, a NodePort takes the connection and never answers.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	addresses := []string{address}
	if host, port, _ := net.SplitHostPort(address); IsLoopback(address) && net.ParseIP(host) == nil {
		addresses = []string{net.JoinHostPort("127.0.0.1", port), net.JoinHostPort("::1", port)}
	}
	var failures []error
	for _, each := range addresses {
		connection, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, each)
		if err == nil {
			return watchedConn{connection}, nil
		}
		failures = append(failures, err)
	}
	return nil, failures[0]
}

// watchedConn fails once it has been silent, so that a stalled registry cannot hang a load.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return stalled(c.Conn.Read(p))
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return stalled(c.Conn.Write(p))
}

var errSilent = fmt.Errorf("the connection was silent for %s", silence)

func stalled(n int, err error) (int, error) {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		err = errSilent
	}
	return n, err
}

// LacksTLS reports whether a host answers a TLS greeting in plain HTTP. It sends no request.
func LacksTLS(ctx context.Context, host string) bool {
	connection, err := dial(ctx, "tcp", host)
	if err != nil {
		return false
	}
	defer connection.Close()
	name, _, _ := net.SplitHostPort(host)
	err = tls.Client(connection, &tls.Config{ServerName: name}).HandshakeContext(ctx)
	answer, ok := errors.AsType[tls.RecordHeaderError](err)
	return ok && string(answer.RecordHeader[:]) == "HTTP/"
}
