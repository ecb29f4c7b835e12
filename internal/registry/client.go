// Package registry talks to an OCI registry from this process, so that no
// setting of the engine applies.
package registry

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/sleep"
)

// Options say how to reach registries. The zero value is HTTPS with the system's CAs, and plain HTTP on loopback.
type Options struct {
	CA        []byte // More CAs, as PEM.
	PlainHTTP bool   // Allows it for any host.
}

// Repository is one repository, logged in to with the user's Docker credentials.
type Repository struct {
	name   name.Repository
	client *http.Client
	link   *link
}

// Access is what a Repository is opened for.
type Access string

// The kinds of access.
const (
	Pull = Access(transport.PullScope)
	Push = Access(transport.PushScope)
)

// Open logs in to a repository, which is given with its host.
func Open(ctx context.Context, repository string, access Access, options Options) (*Repository, error) {
	host, path, _ := strings.Cut(repository, "/")
	var naming []name.Option
	if options.PlainHTTP || IsLoopback(host) {
		naming = append(naming, name.Insecure)
	}
	server, err := name.NewRegistry(host, naming...)
	if err != nil || host == "" { // The library would take no host for Docker Hub.
		return nil, problem.Usage.Errorf("%q is not a registry's address; write it as HOST[:PORT]", host)
	}
	r := &Repository{name: server.Repo(path)}
	if r.link, err = newLink(options); err != nil {
		return nil, err
	}
	login, err := authn.Resolve(ctx, authn.DefaultKeychain, r.name)
	if err != nil {
		// A helper's own message is left out, since it may quote what it failed to parse.
		return nil, problem.RegistryAuth.Errorf("cannot read the credentials for %s from the Docker configuration or its helper; run `docker login %[1]s`", host)
	}
	r.link.hide(ctx, login)
	err = retry(ctx, func() error {
		authorised, err := transport.NewWithContext(ctx, server, login, transport.NewUserAgent(r.link, "devload"), []string{r.name.Scope(string(access))})
		r.client = &http.Client{Transport: authorised}
		return err
	})
	if err != nil {
		r.Close()
		return nil, r.failure("reach", err)
	}
	return r, nil
}

// Close ends the idle connections.
func (r *Repository) Close() { r.link.CloseIdleConnections() }

// PlainHTTP reports whether the registry turned out to have no TLS.
func (r *Repository) PlainHTTP() bool { return r.link.plain.Load() }

func (r *Repository) address(path string) string {
	return fmt.Sprintf("%s://%s/v2/%s/%s", r.name.Scheme(), r.name.RegistryStr(), r.name.RepositoryStr(), path)
}

// do returns a response that has one of the statuses, and which the caller must close.
func (r *Repository) do(request *http.Request, statuses ...int) (*http.Response, error) {
	response, err := r.client.Do(request)
	if err != nil {
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // Its URL may be a signed one.
		}
		return nil, err
	}
	if err := transport.CheckError(response, statuses...); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

const attempts = 5

// retry waits 0.2 s, then three times as long each time: 8 s in all.
func retry(ctx context.Context, attempt func() error) error {
	for try, pause := 1, 200*time.Millisecond; ; try, pause = try+1, 3*pause {
		err := attempt()
		if try == attempts || !transient(err, try) {
			return err
		}
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
	}
}

func transient(err error, try int) bool {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode == http.StatusTooManyRequests || refusal.StatusCode >= http.StatusInternalServerError
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return try > 1 // A registry that has just broken a connection may be restarting.
	}
	broken, ok := errors.AsType[*net.OpError](err)
	return ok && broken.Op != "dial" && broken.Op != "remote error" || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// failure names the cause and the fix, and holds no credential.
func (r *Repository) failure(step string, err error) error {
	if err == nil || problem.CodeOf(err) != problem.Failed {
		return err
	}
	host, cause := r.name.RegistryStr(), r.link.redact(err.Error())
	refusal, refused := errors.AsType[*transport.Error](err)
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case refused && refusal.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s %s: %s: %w", step, r.name, cause, fs.ErrNotExist)
	case refused && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		return problem.RegistryAuth.Errorf("%s refuses access to %s (%s); run `docker login %[1]s`, and check the repository's name", host, r.name.RepositoryStr(), http.StatusText(refusal.StatusCode))
	case untrusted:
		return problem.RegistryUntrusted.Errorf("the certificate of %s is signed by an unknown authority; pass that CA with --registry-ca FILE", host)
	case strings.Contains(cause, SpeaksPlainHTTP):
		return problem.RegistryPlainHTTP.Errorf("%s speaks plain HTTP and is not on loopback; if you trust the network to it, pass --registry-plain-http", host)
	}
	return problem.RegistryUnreachable.Errorf("%s %s: %s; check that the registry runs, then try again", step, r.name, cause)
}

// SpeaksPlainHTTP is what Go, and so containerd, says on finding no TLS.
const SpeaksPlainHTTP = "server gave HTTP response to HTTPS client"
