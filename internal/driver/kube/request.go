package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// requestTimeout bounds a request with all its tries.
const requestTimeout = 3 * answerTimeout

var errNotKubernetes = errors.New("its answer is not Kubernetes JSON")

// requestError marks the failure of a request itself, as opposed to an error that only quotes a pod's log,
// which may hold the same words.
type requestError struct{ error }

func (e requestError) Unwrap() error { return e.error }

// codecs decode only what client-go itself must understand: a refusal, and a watch's events.
// The objects are decoded by encoding/json, so that a caller can take as little of one as it needs.
var codecs = sync.OnceValues(func() (runtime.NegotiatedSerializer, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	if err := metav1.AddMetaToScheme(scheme); err != nil {
		return nil, err
	}
	return serializer.NewCodecFactory(scheme).WithoutConversion(), nil
})

// newRESTClient returns one client for all API groups, so each request gives its whole path.
func newRESTClient(shared *rest.Config) (*rest.RESTClient, error) {
	negotiator, err := codecs()
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(shared)
	config.NegotiatedSerializer = negotiator
	config.GroupVersion = &schema.GroupVersion{Version: "v1"}
	config.ContentType = runtime.ContentTypeJSON
	// The default of five requests a second would slow a load on many nodes. The server has its own limit.
	config.QPS = -1
	// The warnings are about devload's short-lived pods, or about parts of a workload that it does not change.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	return rest.UnversionedRESTClientForConfigAndClient(config, &http.Client{Transport: abandoningTransport{transport}})
}

// withoutLogging keeps client-go from logging the errors that it also returns, or that a deliberate close causes.
func withoutLogging(ctx context.Context) context.Context { return klog.NewContext(ctx, logr.Discard()) }

// collection starts a request about all objects of the resource in a namespace.
func (r Resource[Object]) collection(c *Client, method, namespace string) *rest.Request {
	return c.rest.Verb(method).AbsPath(r.Root).NamespaceIfScoped(namespace, namespace != "").Resource(r.Plural)
}

// object starts a request about one object.
func (r Resource[Object]) object(c *Client, method, namespace, name string) *rest.Request {
	return r.collection(c, method, namespace).Name(name)
}

// selection starts a request that reads the objects which a selector matches.
func (r Resource[Object]) selection(c *Client, namespace string, selector Selector) *rest.Request {
	request := r.collection(c, http.MethodGet, namespace)
	if selector.Labels != "" {
		request.Param("labelSelector", selector.Labels)
	}
	if selector.Fields != "" {
		request.Param("fieldSelector", selector.Fields)
	}
	return request
}

// send decodes the answer to a request. A refusal comes back as an apierrors.StatusError.
// The request may reach the server more than once, so it must be safe to repeat.
func send[Answer any](ctx context.Context, request *rest.Request) (Answer, error) {
	return sendWith[Answer](ctx, request, Retry)
}

// sendOnce is like send but does not retry. It is for a caller that has another request to try.
func sendOnce[Answer any](ctx context.Context, request *rest.Request) (Answer, error) {
	once := func(_ context.Context, attempt func() error) error { return attempt() }
	return sendWith[Answer](ctx, request.MaxRetries(0), once)
}

func sendWith[Answer any](
	ctx context.Context, request *rest.Request, try func(context.Context, func() error) error,
) (Answer, error) {
	ctx, cancel := context.WithTimeoutCause(withoutLogging(ctx), requestTimeout, timeoutError{requestTimeout})
	defer cancel()
	var answer Answer
	var body []byte
	err := try(ctx, func() error {
		result := request.Do(ctx)
		body, _ = result.Raw() // Error gives the same failure, with the server's message.
		return plainCause(ctx, result.Error())
	})
	if err != nil {
		return answer, requestError{err}
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("%w: %w", errNotKubernetes, err)
	}
	return answer, nil
}

// stream returns the body of an answer that may go on for as long as ctx does.
func stream(ctx context.Context, request *rest.Request) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(withoutLogging(ctx))
	var body io.ReadCloser
	err := Retry(ctx, func() (err error) {
		body, err = request.Stream(ctx)
		return plainCause(ctx, err)
	})
	if err != nil {
		cancel()
		return nil, requestError{err}
	}
	return streamBody{ReadCloser: body, cancel: cancel}, nil
}

type streamBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b streamBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

// plainCause strips the request's URL, since callers name the server. If ctx has ended, it returns the reason.
func plainCause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	wrapper, ok := errors.AsType[*url.Error](err)
	if ok {
		return wrapper.Err
	}
	return err
}
