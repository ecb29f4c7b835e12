package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/problem"
)

// answerTimeout is how long the API server may stay silent. It leaves a command
// time to say so within five seconds.
const answerTimeout = 4 * time.Second

// Nodes lists the cluster's nodes, sorted by name.
func (c *Client) Nodes(ctx context.Context) ([]corev1.Node, error) {
	list, err := request[corev1.NodeList](ctx, c, http.MethodGet, nil, nil, "nodes")
	switch {
	case apierrors.IsUnauthorized(err):
		return nil, problem.ClusterUnreachable.Errorf("the API server at %s refuses the credentials of context %q; fetch the cluster's kubeconfig again", c.Server(), c.Context)
	case apierrors.IsForbidden(err):
		return nil, problem.ClusterUnreachable.Errorf("context %q may not list nodes: %w; use a context that may", c.Context, err)
	case err != nil:
		return nil, problem.ClusterUnreachable.Errorf("cannot reach the cluster of context %q at %s: %w; start the cluster, or choose another with --context", c.Context, c.Server(), err)
	}
	return list.Items, nil
}

// ConfigMap returns a ConfigMap's data.
func (c *Client) ConfigMap(ctx context.Context, namespace, name string) (map[string]string, error) {
	found, err := request[corev1.ConfigMap](ctx, c, http.MethodGet, nil, nil, "namespaces", namespace, "configmaps", name)
	return found.Data, err
}

var errSilent = fmt.Errorf("no answer within %s", answerTimeout)

// request calls the core API group. A refusal comes back as an apierrors.StatusError.
func request[Answer any](ctx context.Context, c *Client, method string, query url.Values, body []byte, path ...string) (Answer, error) {
	var answer Answer
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ctx, stopWatch := watchForSilence(ctx, cancel)
	defer stopWatch()

	address := c.server.JoinPath("api", "v1").JoinPath(path...)
	address.RawQuery = query.Encode()
	call, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	call.Header.Set("Accept", "application/json")
	call.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(call)
	if err != nil {
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // Callers name the server.
		}
		return answer, err
	}
	defer response.Body.Close()
	stopWatch()

	if response.StatusCode >= http.StatusMultipleChoices {
		return answer, refusal(response)
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("its answer is not Kubernetes JSON: %w", err)
	}
	return answer, nil
}

func refusal(response *http.Response) error {
	var status metav1.Status
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&status) != nil || status.Message == "" {
		status = metav1.Status{Message: "it answers " + response.Status}
	}
	status.Code = int32(response.StatusCode)
	return &apierrors.StatusError{ErrStatus: status}
}

// watchForSilence starts the clock only when the request needs a connection, so
// that a credential plugin may take its time, or ask the user to log in.
func watchForSilence(ctx context.Context, cancel context.CancelCauseFunc) (watched context.Context, stop func()) {
	timer := time.AfterFunc(answerTimeout, func() { cancel(errSilent) })
	timer.Stop()
	trace := &httptrace.ClientTrace{GetConn: func(string) { timer.Reset(answerTimeout) }}
	return httptrace.WithClientTrace(ctx, trace), func() { timer.Stop() }
}
