package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"time"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/devload/devload/internal/base/problem"
)

// contentWindow bounds what gRPC buffers ahead of a slow reader.
const contentWindow = 2 << 20

// Content reads single blobs from the containerd image store. The engine serves
// it for BuildKit and does not promise it, so callers must be able to do without.
type Content struct {
	engine     *Engine
	connection *grpc.ClientConn
	api        contentapi.ContentClient
}

// Content returns the content store, which closes with the engine, and the size of the known blob.
// That blob must be one of an image. Finding it proves that the store is the one that holds the engine's images.
func (e *Engine) Content(ctx context.Context, known digest.Digest) (_ *Content, size int64, err error) {
	e.contentMu.Lock()
	content := e.content
	if content == nil {
		defer e.contentMu.Unlock()
		e.content, size, err = e.dialContent(ctx, known)
		return e.content, size, err
	}
	e.contentMu.Unlock()
	size, err = content.Size(ctx, known)
	if problem.CodeOf(err) == problem.EngineUnreachable {
		content.reconnect(ctx)
		size, err = content.Size(ctx, known)
	}
	return content, size, err
}

// reconnect is for an engine that has restarted. By itself, gRPC waits up to two minutes before it tries again.
func (c *Content) reconnect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	c.connection.ResetConnectBackoff()
	c.connection.Connect()
	for {
		state := c.connection.GetState()
		if state == connectivity.Ready || !c.connection.WaitForStateChange(ctx, state) {
			return
		}
	}
}

func (e *Engine) dialContent(ctx context.Context, known digest.Digest) (*Content, int64, error) {
	upgrade := func(ctx context.Context) (net.Conn, error) { return e.api.DialHijack(ctx, "/grpc", "h2c", nil) }
	var failures error
	// The upgrade is deprecated, but the only way before Docker 29.
	for _, dial := range []func(context.Context) (net.Conn, error){upgrade, e.api.Dialer()} {
		connection, err := grpc.NewClient("passthrough:///engine",
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithStaticStreamWindowSize(contentWindow), grpc.WithStaticConnWindowSize(contentWindow))
		if err != nil {
			return nil, 0, err
		}
		content := &Content{engine: e, connection: connection, api: contentapi.NewContentClient(connection)}
		size, err := content.Size(ctx, known)
		if err == nil {
			return content, size, nil
		}
		content.close()
		failures = errors.Join(failures, err)
	}
	return nil, 0, failures
}

// close ends the connection, if there is one, and every read in progress.
func (c *Content) close() {
	if c != nil {
		_ = c.connection.Close()
	}
}

// Size returns a blob's length, or fs.ErrNotExist.
func (c *Content) Size(ctx context.Context, blob digest.Digest) (int64, error) {
	ctx, done := c.engine.supervised(ctx)
	defer done()
	answer, err := c.api.Info(ctx, &contentapi.InfoRequest{Digest: blob.String()})
	if err != nil {
		return 0, blobError(ctx, blob, err)
	}
	return answer.GetInfo().GetSize(), nil
}

// Open streams a blob. A missing one gives fs.ErrNotExist at the first read.
func (c *Content) Open(ctx context.Context, wanted ocispec.Descriptor) (io.ReadCloser, error) {
	blob := wanted.Digest
	ctx, cancel := c.engine.supervised(ctx)
	stream, err := c.api.Read(ctx, &contentapi.ReadContentRequest{Digest: blob.String()})
	if err != nil {
		defer cancel()
		return nil, blobError(ctx, blob, err)
	}
	fail := func(err error) error { return blobError(ctx, blob, err) }
	return &blobReader{fail: fail, stream: stream, cancel: cancel}, nil
}

func blobError(ctx context.Context, blob digest.Digest, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	switch status.Code(err) {
	case codes.NotFound:
		err = fs.ErrNotExist
	case codes.Unavailable:
		err = problem.EngineUnreachable.Errorf("it stopped answering (%s); start Docker, then load again",
			status.Convert(err).Message())
	default:
	}
	return fmt.Errorf("read %s from the engine: %w", blob, err)
}

type blobReader struct {
	fail   func(error) error
	stream contentapi.Content_ReadClient
	cancel context.CancelFunc
	unread []byte
}

func (r *blobReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		message, err := r.stream.Recv()
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		}
		if err != nil {
			return 0, r.fail(err)
		}
		r.unread = message.GetData()
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *blobReader) Close() error {
	r.cancel()
	return nil
}
