package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"
)

// silenceLimit is how long a connection may carry nothing, in either direction.
const silenceLimit = time.Minute

// IsLoopback reports whether HOST or HOST:PORT names this machine's loopback. It does no DNS lookup.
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

// watchedConn fails after silenceLimit without traffic, so that a stalled registry cannot hang a load.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silenceLimit))
	return stalled(c.Conn.Read(p))
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silenceLimit))
	return stalled(c.Conn.Write(p))
}

var errSilent = fmt.Errorf("the connection was silent for %s", silenceLimit)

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
