package registry

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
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

// maxRedirects is net/http's own limit, which the library's client turns off.
const maxRedirects = 10

// baseTransport carries every request, including the login's.
// It enforces the rules on plain HTTP and redirects, and records the secrets that it sends, so that messages can hide
// them.
type baseTransport struct {
	*http.Transport
	host, root   string // A mirror's API may be below a path.
	plainAllowed bool
	// certificateErr is about a file in certs.d that could not be used.
	certificateErr error

	plain atomic.Bool
	// isPrivileged is true once a request has had credentials, or has gone to a private network.
	isPrivileged atomic.Bool
	secrets      sync.Map // Of strings.
}

func newBaseTransport(host string, options Options) (*baseTransport, error) {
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
	t := &baseTransport{host: host, root: options.root, plainAllowed: options.PlainHTTP, certificateErr: stored.err}
	t.isPrivileged.Store(len(settings.Certificates) > 0)
	t.Transport = &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSClientConfig:     settings,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 8,
		WriteBufferSize:     64 << 10,
		DisableCompression:  true,
		// An idle connection is closed early, so that no request reuses it just as silenceLimit runs out.
		IdleConnTimeout: silenceLimit / 2,
	}
	return t, nil
}

func (t *baseTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	plain := request.URL.Scheme == "http"
	if plain && !t.plainAllowed && !IsLoopback(request.URL.Host) {
		return nil, fmt.Errorf("%s would be reached by plain HTTP, which needs --registry-plain-http",
			request.URL.Host)
	}
	if redirectsBefore(request) >= maxRedirects {
		return nil, fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	if _, secret, ok := strings.Cut(request.Header.Get("Authorization"), " "); ok {
		t.secrets.Store(secret, true)
	}
	if t.root != "" && request.URL.Host == t.host && strings.HasPrefix(request.URL.Path, "/v2/") {
		request = request.Clone(request.Context())
		request.URL.Path = t.root + request.URL.Path
	}
	traced := httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{GotConn: t.notePeer})
	response, err := t.Transport.RoundTrip(request.WithContext(traced))
	response, err = t.proxyFor(request).Blame(request, response, err)
	if err != nil {
		return nil, err
	}
	// Only this function sees the headers of every response, including the login's.
	if err := asBusy(response); err != nil {
		return nil, err
	}
	if strings.Contains(request.URL.Path, "/manifests/") {
		t.plain.Store(plain)
	}
	return response, nil
}

// sharedAddresses are the range of RFC 6598, which VPNs such as Tailscale use.
var sharedAddresses = netip.MustParsePrefix("100.64.0.0/10")

// notePeer counts a connection to a private address as a login, since the network may be all that protects a registry.
func (t *baseTransport) notePeer(got httptrace.GotConnInfo) {
	peer, _ := netip.ParseAddrPort(got.Conn.RemoteAddr().String())
	own, _ := netip.ParseAddrPort(got.Conn.LocalAddr().String())
	if peer.Addr() != own.Addr() && (peer.Addr().IsPrivate() || sharedAddresses.Contains(peer.Addr())) {
		t.isPrivileged.Store(true)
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
func (t *baseTransport) proxyFor(request *http.Request) *netfault.Proxy {
	proxy, err := t.Proxy(request)
	if err != nil || proxy == nil {
		return nil
	}
	if proxy.User != nil {
		t.isPrivileged.Store(true)
	}
	return netfault.EnvironmentProxy(proxy, request.URL)
}

// hide adds a login's secrets to those that redact removes.
func (t *baseTransport) hide(config authn.AuthConfig) {
	if config == (authn.AuthConfig{}) {
		return
	}
	t.isPrivileged.Store(true)
	basic := base64.StdEncoding.EncodeToString([]byte(config.Username + ":" + config.Password))
	for _, secret := range []string{config.Password, config.IdentityToken, config.RegistryToken, basic} {
		t.secrets.Store(secret, true)
	}
}

// redact removes secrets from a text, since some servers quote the request in their errors.
func (t *baseTransport) redact(text string) string {
	for key := range t.secrets.Range {
		if secret, _ := key.(string); secret != "" {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return text
}
