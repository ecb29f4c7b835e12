// Package registry talks to an OCI registry from this process, with Docker's and podman's logins and certificates.
//
// One library, go-containerregistry, does the logging in for both directions, and the uploads and mounts. read.go,
// retry.go and credentials.go each name the documented behaviour that keeps them from using the library, or oras-go.
package registry

import (
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/devload/devload/internal/base/problem"
)

// Options say how to reach registries. The zero value is HTTPS with the system's CAs, and plain HTTP on loopback.
type Options struct {
	CA        []byte // More CAs, as PEM.
	PlainHTTP bool   // Allows plain HTTP to any host.

	anonymous bool   // No login and no client certificate is sent.
	isMirror  bool   // Another server can take this one's place, so a failure is not worth waiting for.
	root      string // The path under which a mirror serves /v2/.
}

// Repository is one repository, logged in to with the user's credentials. It is safe for concurrent use.
type Repository struct {
	name        name.Repository
	base        *baseTransport
	credentials authn.Authenticator
	loggedIn    http.RoundTripper
	isMirror    bool
	// loginErr is why the user's login could not be read. It matters only if the registry then refuses.
	loginErr error

	mu          sync.Mutex
	mountLogins map[string]http.RoundTripper // By the path of the repository to mount from.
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
	parsed, err := parseRepository(repository, options)
	if err != nil {
		return nil, err
	}
	base, err := newBaseTransport(parsed.RegistryStr(), options)
	if err != nil {
		return nil, err
	}
	r := &Repository{name: parsed, base: base, credentials: authn.Anonymous, isMirror: options.isMirror}
	if !options.anonymous {
		r.credentials = lazyLogin(sync.OnceValue(func() (login authn.AuthConfig) {
			login, r.loginErr = findLogin(ctx, parsed)
			base.hide(login)
			return login
		}))
	}
	r.loggedIn, err = r.logIn(ctx, parsed.Scope(string(access)))
	if err == nil {
		// Without a token service, the library would look for the login only at the first request, when ctx may have
		// ended.
		_, _ = r.credentials.Authorization()
		err = context.Cause(ctx)
	}
	if err != nil {
		r.Close()
		return nil, r.failure("reach", err)
	}
	return r, nil
}

// isAnonymous is false if a login, a client certificate, a proxy's login or a private network was used.
func (r *Repository) isAnonymous() bool { return !r.base.isPrivileged.Load() }

func parseRepository(repository string, options Options) (name.Repository, error) {
	host, path, _ := strings.Cut(repository, "/")
	var naming []name.Option
	if options.PlainHTTP || IsLoopback(host) {
		naming = append(naming, name.Insecure)
	}
	server, err := name.NewRegistry(host, naming...)
	if err != nil || host == "" { // The library would read an empty host as Docker Hub.
		return name.Repository{}, problem.Usage.Errorf("%q is not a registry's address; write it as HOST[:PORT]", host)
	}
	return server.Repo(path), nil
}

// logIn returns a transport that has these scopes. The library uses such a transport with no second handshake.
func (r *Repository) logIn(ctx context.Context, scopes ...string) (loggedIn http.RoundTripper, err error) {
	named := transport.NewUserAgent(r.base, "devload")
	err = r.retry(ctx, func() error {
		loggedIn, err = transport.NewWithContext(ctx, r.name.Registry, r.credentials, named, scopes)
		return err
	})
	return loggedIn, err
}

// Close ends the idle connections.
func (r *Repository) Close() { r.base.CloseIdleConnections() }

// PlainHTTP reports whether the registry turned out to have no TLS.
func (r *Repository) PlainHTTP() bool { return r.base.plain.Load() }
