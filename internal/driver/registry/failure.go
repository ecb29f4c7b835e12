package registry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/internal/base/problem"
)

// SpeaksPlainHTTP is the error text of Go programs, containerd included, for a server that has no TLS.
const SpeaksPlainHTTP = "server gave HTTP response to HTTPS client"

// The library has no types for its refusals to follow a registry to a private address, so these texts are matched.
const (
	refusedPrivateRedirect = "SSRF protection: redirect"
	refusedPrivateUpload   = "SSRF protection: Location header"
)

// withoutURL drops the URL that an HTTP client puts before its error, since that URL may be a signed one.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

// outageError is a failure in which the registry has said nothing about the image or the user.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// IsOutage reports whether a registry could not be reached, was out of order, or had a rate limit.
// Any other failure is a refusal, or may be one.
func IsOutage(err error) bool {
	_, isOutage := errors.AsType[outageError](err)
	return isOutage
}

func causesOutage(err error) bool {
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refusal, refused := errors.AsType[*transport.Error](err)
	byProxy, proxied := errors.AsType[*netfault.ProxyError](err)
	timeout, isNetError := errors.AsType[net.Error](err)
	switch {
	case isUntrusted || netfault.IsTLSAlert(err):
		return false
	case refused:
		return isTemporary(refusal.StatusCode)
	case proxied && byProxy.IsGatewayFailure(), isNetError && timeout.Timeout():
		return true
	}
	return errors.Is(err, errSilent) || netfault.IsUnconnected(err) || netfault.IsBroken(err)
}

// isTemporary reports whether a status is about the server's state, and not about the request.
func isTemporary(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported, http.StatusNetworkAuthenticationRequired:
		return false
	}
	return status >= http.StatusInternalServerError
}

// failure turns err into an error that names the cause and the fix, and contains no credential.
func (r *Repository) failure(step string, err error) error {
	if err == nil || problem.CodeOf(err) != problem.Failed {
		return err
	}
	described := r.describe(step, err)
	switch {
	case causesOutage(err):
		return outageError{described}
	case r.base.certificateErr != nil:
		return fmt.Errorf("%w; also, %s", described, r.base.certificateErr.Error())
	}
	return described
}

func (r *Repository) describe(step string, err error) error {
	host := r.name.RegistryStr()
	cause := r.base.redact(err.Error())
	busy, isBusy := errors.AsType[*busyError](err)
	refusal, refused := errors.AsType[*transport.Error](err)
	byProxy, proxied := errors.AsType[*netfault.ProxyError](err)
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case isBusy:
		return problem.RegistryUnreachable.Errorf("%s %s: the registry %s (%s); %s",
			step, r.name, busy.state(), r.base.redact(busy.Error()), fixForBusy(busy, host))
	case untrusted:
		return problem.RegistryUntrusted.Errorf(
			"the certificate of %s is signed by an unknown authority; "+
				"pass that CA with --registry-ca FILE", host)
	case refused:
		return r.refused(step, refusal.StatusCode, cause)
	case strings.Contains(cause, SpeaksPlainHTTP) && !r.base.plainAllowed && !IsLoopback(host):
		return problem.RegistryPlainHTTP.Errorf(
			"%s speaks plain HTTP and is not on loopback; "+
				"if you trust the network to it, pass --registry-plain-http", host)
	case strings.Contains(cause, refusedPrivateUpload):
		return problem.RegistryUnreachable.Errorf(
			"%s %s: %s; name the registry by that address, or have it answer with relative URLs", step, r.name, cause)
	case proxied:
		return problem.RegistryUnreachable.Errorf("%s %s: %s", step, r.name, r.base.redact(byProxy.Error()))
	}
	return problem.RegistryUnreachable.Errorf("%s %s: %s; %s", step, r.name, cause, checkThatItRuns)
}

const checkThatItRuns = "check that the registry runs, then try again"

// refused describes a request that the registry has answered with this status.
func (r *Repository) refused(step string, status int, cause string) error {
	fix := checkThatItRuns
	switch {
	case status == http.StatusNotFound:
		return fmt.Errorf("%s %s: %s: %w", step, r.name, cause, fs.ErrNotExist)
	case isDenial(status) && r.loginErr != nil:
		return problem.RegistryAuth.Errorf(
			"%s refuses access to %s (%s), and your login could not be read: %s; "+
				"mend that, or run `docker login %[1]s`",
			r.name.RegistryStr(), r.name.RepositoryStr(), http.StatusText(status), r.loginErr.Error())
	case isDenial(status):
		return problem.RegistryAuth.Errorf(
			"%s refuses access to %s (%s); run `docker login %[1]s`, and check the repository's name",
			r.name.RegistryStr(), r.name.RepositoryStr(), http.StatusText(status))
	case status == http.StatusRequestEntityTooLarge:
		fix = "that is too large for the registry, or for a reverse proxy before it; " +
			"raise its limit on a request's size, or make the image's layers smaller"
	case status == http.StatusGone:
		fix = "the registry has removed that for good; check the image's name and tag"
	case status == http.StatusMethodNotAllowed:
		fix = "the registry does not allow that; check that it is not read-only or a pull-through cache"
	case status < http.StatusInternalServerError:
		fix = "the registry rejects the request; check the repository's name, and that it takes this kind of image"
	}
	return problem.RegistryUnreachable.Errorf("%s %s: %s; %s", step, r.name, cause, fix)
}

func isDenial(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

func fixForBusy(busy *busyError, host string) string {
	fix := "try again later"
	if busy.retryAfter > 0 {
		fix = fmt.Sprintf("try again in %s", busy.retryAfter)
	}
	if busy.limited {
		fix += fmt.Sprintf(", or run `docker login %s` if an account has a higher limit", host)
	}
	return fix
}
