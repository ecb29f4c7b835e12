package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
)

// dockerHub is the only registry that Docker's mirrors stand for.
const dockerHub = "docker.io"

// firstAnswerLimit is how long a server may leave the first request unanswered, if another source can replace it.
const firstAnswerLimit = 5 * time.Second

// ReaderOptions are the settings of a Reader.
type ReaderOptions struct {
	Options
	// Mirrors, if set, returns the URLs of Docker Hub's mirrors. It is called only for a repository there.
	Mirrors func() []string
	// HasSubstitute, if set, is called when the registry has been silent for firstAnswerLimit.
	// If it returns true, the reader gives up.
	HasSubstitute func() bool
}

// Reader reads a repository as `docker pull` does: from the first mirror that can, or else from its own registry.
// It connects on first need, and is safe for concurrent use.
type Reader struct {
	origin  *server
	mirrors func() []*server
	// usedMirror is true once a mirror has served something.
	usedMirror atomic.Bool

	mu     sync.Mutex
	opened []*Repository
}

// server is a registry or one of its mirrors.
type server struct {
	repository string // With this server's host.
	options    Options
	mayGiveUp  func() bool

	mu        sync.Mutex
	loggedIn  *Repository
	abandoned error // The outage after which a mirror is no longer asked.
}

// NewReader takes a repository with its host. The caller must Close the reader.
func NewReader(repository string, options ReaderOptions) *Reader {
	origin := &server{repository: repository, options: options.Options, mayGiveUp: options.HasSubstitute}
	mirrors := func() (found []*server) {
		path, isOnHub := strings.CutPrefix(repository, dockerHub+"/")
		if !isOnHub || options.Mirrors == nil {
			return nil
		}
		for _, address := range options.Mirrors() {
			if mirror, err := url.Parse(address); err == nil && mirror.Host != "" {
				found = append(found, mirrorAt(mirror, path, options.Options))
			}
		}
		return found
	}
	return &Reader{origin: origin, mirrors: sync.OnceValue(mirrors)}
}

func mirrorAt(address *url.URL, path string, options Options) *server {
	options.PlainHTTP = address.Scheme == "http"
	options.isMirror = true
	options.root = strings.TrimSuffix(strings.TrimSuffix(address.Path, "/"), "/v2")
	return &server{repository: address.Host + "/" + path, options: options, mayGiveUp: func() bool { return true }}
}

// Close ends the idle connections.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, repository := range r.opened {
		repository.Close()
	}
}

// DigestOf calls [Repository.DigestOf] on the first server that answers.
func (r *Reader) DigestOf(ctx context.Context, reference string) (digest.Digest, error) {
	return read(ctx, r, func(from *Repository) (digest.Digest, error) { return from.DigestOf(ctx, reference) })
}

// Manifest calls [Repository.Manifest] on the first server that answers.
func (r *Reader) Manifest(ctx context.Context, reference string) ([]byte, error) {
	return read(ctx, r, func(from *Repository) ([]byte, error) {
		manifest, err := from.Manifest(ctx, reference)
		if err == nil && from.isMirror && !json.Valid(manifest) {
			err = outageError{fmt.Errorf("%s answers with something other than a manifest", from.name.RegistryStr())}
		}
		return manifest, err
	})
}

// Size calls [Repository.Size] on the first server that answers.
func (r *Reader) Size(ctx context.Context, blob digest.Digest) (int64, error) {
	return read(ctx, r, func(from *Repository) (int64, error) { return from.Size(ctx, blob) })
}

// Open calls [Repository.Open] on the first server that answers.
func (r *Reader) Open(ctx context.Context, blob digest.Digest) (io.ReadCloser, error) {
	return read(ctx, r, func(from *Repository) (io.ReadCloser, error) { return from.Open(ctx, blob) })
}

// read asks each mirror, and then the registry. If all fail, the registry's error comes first, since a mirror may
// simply lack an image. But if the registry has an outage and a mirror denied access, the result is a refusal.
func read[Value any](ctx context.Context, r *Reader, ask func(*Repository) (Value, error)) (Value, error) {
	try := func(s *server) (value Value, _ error) {
		repository, err := r.connect(ctx, s)
		if err != nil {
			return value, err
		}
		return ask(repository)
	}
	var mirrorErr error
	for _, mirror := range r.mirrors() {
		value, err := try(mirror)
		if err == nil {
			r.usedMirror.Store(true)
			return value, nil
		}
		if problem.CodeOf(mirrorErr) != problem.RegistryAuth {
			mirrorErr = err
		}
		if IsOutage(err) && ctx.Err() == nil {
			mirror.abandon(err)
		}
	}
	value, err := try(r.origin)
	switch {
	case err == nil || mirrorErr == nil:
	case IsOutage(err) && problem.CodeOf(mirrorErr) == problem.RegistryAuth:
		err = fmt.Errorf("%w; Docker Hub failed too: %s", mirrorErr, err.Error())
	default:
		err = fmt.Errorf("%w; Docker's mirror failed too: %s", err, mirrorErr.Error())
	}
	return value, err
}

func (s *server) abandon(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = why
}

// connect logs in once.
func (r *Reader) connect(ctx context.Context, s *server) (*Repository, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loggedIn != nil || s.abandoned != nil {
		return s.loggedIn, s.abandoned
	}
	limited, cancel := untilSilent(ctx, s.mayGiveUp)
	defer cancel()
	repository, err := Open(limited, s.repository, Pull, s.options)
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		host, _, _ := strings.Cut(s.repository, "/")
		silent := problem.RegistryUnreachable.Errorf("the registry %s gave no answer within %s", host, firstAnswerLimit)
		err = outageError{silent}
	}
	if err != nil {
		return nil, err
	}
	s.loggedIn = repository
	r.mu.Lock()
	defer r.mu.Unlock()
	r.opened = append(r.opened, repository)
	return repository, nil
}

// untilSilent returns a context that ends if the first request has no answer in time, and mayGiveUp agrees.
// A server that answers slowly is waited for, since its substitute may be an older image.
func untilSilent(ctx context.Context, mayGiveUp func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if mayGiveUp == nil {
		return ctx, cancel
	}
	var hasAnswered atomic.Bool
	clock := time.AfterFunc(firstAnswerLimit, func() {
		if !hasAnswered.Load() && mayGiveUp() && !hasAnswered.Load() {
			cancel()
		}
	})
	trace := &httptrace.ClientTrace{GotFirstResponseByte: func() { hasAnswered.Store(true) }}
	return httptrace.WithClientTrace(ctx, trace), func() {
		clock.Stop()
		cancel()
	}
}

// IsAnonymous reports whether all that was read so far came from the registry itself, with no credentials.
// A mirror does not count, since it may log in with credentials of its own.
func (r *Reader) IsAnonymous() bool {
	r.origin.mu.Lock()
	defer r.origin.mu.Unlock()
	return !r.usedMirror.Load() && r.origin.loggedIn != nil && r.origin.loggedIn.isAnonymous()
}

var errNotAnonymous = errors.New("the registry cannot be asked without credentials")

// Anonymously connects to the registry itself as anybody could. The caller must Close the repository.
func (r *Reader) Anonymously(ctx context.Context) (*Repository, error) {
	if r.usedMirror.Load() {
		return nil, errNotAnonymous // The registry may well be out of reach.
	}
	options := r.origin.options
	options.anonymous = true
	repository, err := Open(ctx, r.origin.repository, Pull, options)
	if err == nil && !repository.isAnonymous() {
		repository.Close()
		return nil, errNotAnonymous
	}
	return repository, err
}
