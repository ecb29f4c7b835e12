//go:build integration

package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// hostAddress is the lab's own address as the nodes see it. It is not loopback.
func hostAddress(t *testing.T) string {
	t.Helper()
	return docker(t, "inspect", "--format={{range .NetworkSettings.Networks}}{{.Gateway}}{{end}}", worker())
}

// registryServer is a real CNCF Distribution behind a front that a test can give habits.
type registryServer struct {
	host string // As both the host and the nodes can name it.
	ca   string // The file of its self-signed certificate, if it has one.
	// backend is Distribution's own address on loopback, to which Docker pushes without TLS.
	backend string
	stop    func()

	mu       sync.Mutex
	requests []string
}

type registryOptions struct {
	env   []string // For the registry itself.
	tls   bool
	front func(w http.ResponseWriter, r *http.Request, next http.Handler)
}

func startRegistry(t *testing.T, options registryOptions) *registryServer {
	t.Helper()
	s := &registryServer{backend: runDistribution(t, options.env)}
	backend := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.backend})
	backend.ErrorLog = log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.URL.Path)
		s.mu.Unlock()
		if options.front == nil {
			backend.ServeHTTP(w, r)
		} else {
			options.front(w, r, backend)
		}
	}))
	check(t, server.Listener.Close())
	server.Listener, server.Config.ErrorLog = listen(t, hostAddress(t)), backend.ErrorLog
	s.host = server.Listener.Addr().String()
	if options.tls {
		s.ca = filepath.Join(t.TempDir(), "ca.pem")
		server.TLS = &tls.Config{Certificates: []tls.Certificate{selfSigned(t, hostAddress(t), s.ca)}}
		server.StartTLS()
	} else {
		server.Start()
	}
	s.stop = server.Close
	t.Cleanup(server.Close)
	return s
}

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address+":0")
	check(t, err)
	return listener
}

func runDistribution(t *testing.T, env []string) (address string) {
	t.Helper()
	free, folder := listen(t, "127.0.0.1"), t.TempDir()
	address = free.Addr().String()
	check(t, free.Close())
	writeFile(t, folder+"/config.yml", fmt.Sprintf(
		"version: 0.1\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: %q, relativeurls: true}\n",
		folder, address))
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", folder+"/config.yml")
	server.Env = append(os.Environ(), env...)
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	eventually(t, func() error {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	return address
}

func selfSigned(t *testing.T, address, file string) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(address)},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = unique("registry")
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	check(t, errors.Join(err, os.WriteFile(file, encoded, 0o644)))
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}
}

// take counts the requests since the last call that start with the method and hold the text.
func (s *registryServer) take(method, text string) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if strings.HasPrefix(request, method+" ") && strings.Contains(request, text) {
			count++
		}
	}
	s.requests = nil
	return count
}

// flags push to this registry for the worker.
func (s *registryServer) flags(command ...string) []string {
	command = append(command, "--via=registry", "--registry="+s.host, "--nodes="+worker())
	if s.ca != "" {
		return append(command, "--registry-ca="+s.ca)
	}
	return append(command, "--registry-plain-http")
}
