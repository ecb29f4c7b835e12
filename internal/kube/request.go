package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// firstAnswerTimeout leaves a command time to say within five seconds that there is no cluster.
	firstAnswerTimeout = 4 * time.Second
	// answerTimeout is for a server that is known to be there.
	answerTimeout = time.Minute
)

type call struct {
	method      string
	path        []string
	query       url.Values
	body        []byte
	contentType string // Empty means JSON.
}

func (c *Client) address(path []string, query url.Values) *url.URL {
	address := c.server.JoinPath(path...)
	address.RawQuery = query.Encode()
	return address
}

func request[Answer any](ctx context.Context, c *Client, what call) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*answerTimeout)
	defer cancel()
	body, err := c.stream(ctx, what)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("its answer is not Kubernetes JSON: %w", err)
	}
	return answer, nil
}

// stream returns an answer's body. A refusal comes back as an apierrors.StatusError.
func (c *Client) stream(ctx context.Context, what call) (_ io.ReadCloser, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		if err != nil {
			cancel(nil)
		}
	}()
	ctx, stopWatch := c.watchForSilence(ctx, cancel)
	defer stopWatch()
	outgoing, err := http.NewRequestWithContext(ctx, what.method, c.address(what.path, what.query).String(), bytes.NewReader(what.body))
	if err != nil {
		return nil, err
	}
	outgoing.Header.Set("Accept", "application/json, */*")
	outgoing.Header.Set("Content-Type", cmp.Or(what.contentType, "application/json"))
	response, err := c.http.Do(outgoing)
	if err != nil {
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // Callers name the server.
		}
		return nil, cmp.Or(context.Cause(ctx), err) // Over HTTP/2, err only says "context canceled".
	}
	c.answered.Store(true)
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	return answerBody{response.Body, cancel}, nil
}

type answerBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b answerBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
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
func (c *Client) watchForSilence(ctx context.Context, cancel context.CancelCauseFunc) (watched context.Context, stop func()) {
	limit := firstAnswerTimeout
	if c.answered.Load() {
		limit = answerTimeout
	}
	timer := time.AfterFunc(limit, func() { cancel(fmt.Errorf("no answer within %s", limit)) })
	timer.Stop()
	trace := &httptrace.ClientTrace{GetConn: func(string) { timer.Reset(limit) }}
	return httptrace.WithClientTrace(ctx, trace), func() { timer.Stop() }
}
