// Package registry talks to an OCI registry from this process, so that no
// setting of the engine applies.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/devload/devload/internal/base/problem"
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
	err = r.retry(ctx, func() error {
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
