// Package netfault distinguishes the ways in which an HTTP request can fail on its way to a server.
package netfault

import (
	"errors"
	"io"
	"net"
	"strings"
)

// brokenTexts identify the errors for which net/http and its HTTP/2 client export no type.
var brokenTexts = []string{
	"http2: client connection lost",
	"http2: server sent GOAWAY",
	"http: server closed idle connection",
	"stream error: stream ID",
}

// IsBroken reports whether a connection was made and then lost, so that a second try may well succeed.
func IsBroken(err error) bool {
	if err == nil {
		return false
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return true
	}
	// The operation is a better sign than the error number, which differs on Windows.
	failure, ok := errors.AsType[*net.OpError](err)
	if ok {
		return !IsUnconnected(err) && !IsTLSAlert(failure)
	}
	for _, text := range brokenTexts {
		if strings.Contains(err.Error(), text) {
			return true
		}
	}
	return false
}

// IsUnconnected reports whether no connection could be made, to the server or to the proxy in front of it.
func IsUnconnected(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && (failure.Op == "dial" || failure.Op == "proxyconnect" || failure.Op == "socks connect")
}

// IsTLSAlert reports whether the other end refused the TLS session, as it does for a client certificate that it
// does not trust. It matches the error's text, since crypto/tls does not export the alert's type.
func IsTLSAlert(err error) bool {
	return strings.Contains(err.Error(), "remote error: tls")
}
