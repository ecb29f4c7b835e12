//go:build linux

package harness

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
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
)

// hostAddress is the lab's own address as the nodes see it. It is not loopback.
func hostAddress(t *testing.T) string {
	t.Helper()
	address, err := Lab.Engine.Gateway(t.Context(), Worker())
	Check(t, err)
	return address
}

// RegistryServer is a real CNCF Distribution behind a proxy, in which a test can add logins or faults.
type RegistryServer struct {
	Host string // As both the host and the nodes can name it.
	CA   string // The file of its self-signed certificate, if it has one.
	// backend is Distribution's own address on loopback, to which Docker pushes without TLS.
	Backend string
	Stop    func()

	mu       sync.Mutex
	requests []string
}

// RegistryOptions configure [StartRegistry].
type RegistryOptions struct {
	Env   []string // For the registry itself.
	TLS   bool
	Front func(w http.ResponseWriter, r *http.Request, next http.Handler)
}

// StartRegistry starts a registry that the nodes can reach, which runs until the test ends.
func StartRegistry(t *testing.T, options RegistryOptions) *RegistryServer {
	t.Helper()
	s := &RegistryServer{Backend: RunDistribution(t, options.Env)}
	backend := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Backend})
	backend.ErrorLog = log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.URL.Path)
		s.mu.Unlock()
		if options.Front == nil {
			backend.ServeHTTP(w, r)
		} else {
			options.Front(w, r, backend)
		}
	}))
	Check(t, server.Listener.Close())
	server.Listener, server.Config.ErrorLog = listen(t, hostAddress(t)), backend.ErrorLog
	s.Host = server.Listener.Addr().String()
	if options.TLS {
		s.CA = filepath.Join(t.TempDir(), "ca.pem")
		server.TLS = &tls.Config{Certificates: []tls.Certificate{selfSigned(t, hostAddress(t), s.CA)}}
		server.StartTLS()
	} else {
		server.Start()
	}
	s.Stop = server.Close
	t.Cleanup(server.Close)
	return s
}

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address+":0")
	Check(t, err)
	return listener
}

// RunDistribution starts a bare registry on loopback, which runs until the test ends.
func RunDistribution(t *testing.T, env []string) (address string) {
	t.Helper()
	free := listen(t, "127.0.0.1")
	address = free.Addr().String()
	Check(t, free.Close())
	stop, err := lab.StartRegistry(t.Context(), t.TempDir(), address, env...)
	Check(t, err)
	t.Cleanup(stop)
	return address
}

func selfSigned(t *testing.T, address, file string) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(address)},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = Unique("registry")
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	Check(t, errors.Join(err, os.WriteFile(file, encoded, 0o644)))
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}
}

// Take counts the requests since the last call that start with the method and hold the text.
func (s *RegistryServer) Take(method, text string) (count int) {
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

// Flags push to this registry for the worker.
func (s *RegistryServer) Flags(command ...string) []string {
	command = append(command, "--via=registry", "--registry="+s.Host, "--nodes="+Worker())
	if s.CA != "" {
		return append(command, "--registry-ca="+s.CA)
	}
	return append(command, "--registry-plain-http")
}

// Publish builds a project with Docker alone, and pushes it. No node and no cache of devload's has seen it.
func (s *RegistryServer) Publish(p *Project) (name string) {
	p.T.Helper()
	path := "/" + p.Name + ":1"
	p.Shell(fmt.Sprintf("docker build -q -t %s . && docker push -q %[1]s && docker rmi %[1]s", s.Backend+path)).
		WantStatus(0)
	return s.Host + path
}

// The credentials of the registries that need a login.
const (
	RegistryPassword = "s3cret-password"
	RegistryToken    = "s3cret-token"
)
