package netfault

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// Proxy is an HTTP or SOCKS proxy in front of a server.
type Proxy struct {
	address string // Without the login, which must never be printed.
	setting string // The setting that names the proxy, such as HTTPS_PROXY.
	bypass  string // Advice on how to bypass the proxy.
}

// EnvironmentProxy describes the proxy that the environment chose for a server.
func EnvironmentProxy(proxy, server *url.URL) *Proxy {
	variable := variableInUse(strings.ToUpper(server.Scheme) + "_PROXY")
	bypass := fmt.Sprintf("add %s to %s", server.Hostname(), variableInUse("NO_PROXY"))
	return ConfiguredProxy(proxy, variable, bypass)
}

// ConfiguredProxy describes a proxy that a setting names. bypass is advice on how to bypass the proxy.
func ConfiguredProxy(proxy *url.URL, setting, bypass string) *Proxy {
	return &Proxy{address: proxy.Scheme + "://" + proxy.Host, setting: setting, bypass: bypass}
}

// variableInUse returns the spelling that Go reads: the capitals, unless only the lower case is set.
// Advice to set NO_PROXY would otherwise hide the user's own no_proxy.
func variableInUse(capitals string) string {
	lower := strings.ToLower(capitals)
	if os.Getenv(capitals) == "" && os.Getenv(lower) != "" {
		return lower
	}
	return capitals
}

func (p *Proxy) String() string { return fmt.Sprintf("the proxy %s from %s", p.address, p.setting) }

// Blame takes the outcome of a round trip through the proxy, and turns a failure that may be the proxy's into a
// *ProxyError. A nil Proxy changes nothing.
func (p *Proxy) Blame(request *http.Request, response *http.Response, err error) (*http.Response, error) {
	switch {
	case p == nil:
		return response, err
	case err == nil && isProxyRefusal(request, response):
		_ = response.Body.Close()
		return nil, &ProxyError{proxy: p, cause: errors.New(response.Status)}
	case err == nil || isFromServersTLS(err):
		return response, err
	}
	return nil, &ProxyError{proxy: p, cause: err}
}

// isProxyRefusal reports whether the proxy answered in the server's place, which it can do only over plain HTTP.
// API servers and registries write their own refusals in JSON, and proxies do not.
func isProxyRefusal(request *http.Request, response *http.Response) bool {
	if request.URL.Scheme != "http" {
		return false
	}
	switch response.StatusCode {
	case http.StatusProxyAuthRequired:
		return true
	case http.StatusForbidden, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return !strings.Contains(response.Header.Get("Content-Type"), "json")
	}
	return false
}

// isFromServersTLS reports whether the proxy opened its tunnel, and the handshake at the far end failed.
func isFromServersTLS(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return (untrusted || notTLS || IsTLSAlert(err)) && !IsUnconnected(err)
}

// ProxyError is a request that did not get through a proxy. Its text names the proxy and the fix.
type ProxyError struct {
	proxy *Proxy
	cause error
}

func (e *ProxyError) Unwrap() error { return e.cause }

func (e *ProxyError) Error() string {
	verdict := "does not get the request through"
	fix := "check that the proxy may and can reach it"
	switch {
	case IsUnconnected(e.cause):
		verdict = "takes no connection"
		fix = "check that the proxy runs"
	case e.answered(http.StatusProxyAuthRequired):
		verdict = "wants a login"
		fix = "check the user and password in " + e.proxy.setting
	case e.answered(http.StatusForbidden):
		verdict = "refuses the request"
	}
	return fmt.Sprintf("%s %s (%s); if the server is not behind that proxy, %s; otherwise %s",
		e.proxy, verdict, e.cause, e.proxy.bypass, fix)
}

// IsGatewayFailure reports whether the proxy was willing but did not reach the server, which may be restarting.
func (e *ProxyError) IsGatewayFailure() bool {
	return e.answered(http.StatusBadGateway) ||
		e.answered(http.StatusServiceUnavailable) ||
		e.answered(http.StatusGatewayTimeout)
}

// answered reports whether the proxy gave this status. net/http keeps only the text of a refused CONNECT.
func (e *ProxyError) answered(status int) bool {
	return strings.HasSuffix(e.cause.Error(), http.StatusText(status))
}
