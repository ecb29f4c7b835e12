package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/pkg/event"
)

const (
	// noticeAfter is how long a server may be silent before the user hears what devload is waiting for.
	noticeAfter = 3 * time.Second
	// answerTimeout is how long an API server itself works on a request by default, and so what kubectl waits.
	answerTimeout = time.Minute
)

// timeoutError is a server that has not answered in time.
type timeoutError struct{ limit time.Duration }

func (e timeoutError) Error() string { return fmt.Sprintf("no answer within %s", e.limit) }

// reportingTransport reports a server that is silent or busy, and names a proxy that fails.
// It runs after the credential plugin, so the plugin may take its time, or ask the user to log in.
type reportingTransport struct {
	next   http.RoundTripper
	server string
	proxy  *netfault.Proxy // It is nil if the server is reached directly.
}

func (t reportingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// The answer's body needs this context, so it is not cancelled here. It ends with the request's context.
	ctx, cancel := context.WithCancelCause(request.Context())
	giveUp := time.AfterFunc(answerTimeout, func() { cancel(timeoutError{answerTimeout}) })
	defer giveUp.Stop()
	notice := time.AfterFunc(noticeAfter, func() { t.report(ctx, "has not answered yet; still waiting") })
	defer notice.Stop()

	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // Over HTTP/2, err only says "context canceled".
	}
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		t.report(ctx, "is busy; trying again")
	}
	return t.proxy.Blame(request, response, err)
}

// WrappedRoundTripper lets client-go close the idle connections when a credential plugin gives a new certificate.
func (t reportingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t reportingTransport) report(ctx context.Context, state string) {
	subject := "The API server at " + t.server
	if t.proxy != nil {
		subject += fmt.Sprintf(", behind %s,", t.proxy)
	}
	event.Emit(ctx, event.Event{Kind: event.Waiting, Text: subject + " " + state})
}

// proxyFor returns the proxy that client-go chooses for the server, or nil.
func proxyFor(server *url.URL, config *rest.Config) *netfault.Proxy {
	choose := config.Proxy
	if choose == nil {
		choose = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	proxy, err := choose(&http.Request{URL: server})
	switch {
	case err != nil || proxy == nil: // The first request reports the error.
		return nil
	case config.Proxy != nil:
		return netfault.ConfiguredProxy(proxy, "the kubeconfig's proxy-url", "remove proxy-url from the kubeconfig")
	}
	return netfault.EnvironmentProxy(proxy, server)
}
