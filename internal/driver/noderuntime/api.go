package noderuntime

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	introspectionapi "github.com/containerd/containerd/api/services/introspection/v1"
	leasesapi "github.com/containerd/containerd/api/services/leases/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	namespaceHeader = "containerd-namespace"
	largestAnswer   = 16 << 20 // containerd's own limit.
	writeBuffer     = 64 << 10
)

// api is containerd's services over one connection. gRPC is not left to connect
// again, since it would do so in the background, on a shell that others use too.
type api struct {
	link   *watchedLink
	client *grpc.ClientConn

	content       contentapi.ContentClient
	diff          diffapi.DiffClient
	images        imagesapi.ImagesClient
	introspection introspectionapi.IntrospectionClient
	leases        leasesapi.LeasesClient
	snapshots     snapshotsapi.SnapshotsClient
	criImages     cri.ImageServiceClient
	criRuntime    cri.RuntimeServiceClient
}

// watchedLink remembers why it ended, which gRPC tells only wrapped in its own words.
type watchedLink struct {
	net.Conn
	taken atomic.Bool
	end   atomic.Pointer[error]
}

func (l *watchedLink) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	return n, l.note(err)
}

func (l *watchedLink) Write(p []byte) (int, error) {
	n, err := l.Conn.Write(p)
	return n, l.note(err)
}

func (l *watchedLink) note(err error) error {
	if err != nil {
		l.end.CompareAndSwap(nil, &err)
	}
	return err
}

func newAPI(connection net.Conn) (*api, error) {
	link := &watchedLink{Conn: connection}
	client, err := grpc.NewClient("passthrough:///containerd",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if link.taken.Swap(true) {
				return nil, net.ErrClosed
			}
			return link, nil
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: leaseLife}), // The caller tells a stall.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestAnswer)))
	if err != nil {
		return nil, errors.Join(err, connection.Close())
	}
	return &api{
		link: link, client: client,
		content: contentapi.NewContentClient(client), diff: diffapi.NewDiffClient(client), images: imagesapi.NewImagesClient(client),
		leases: leasesapi.NewLeasesClient(client), snapshots: snapshotsapi.NewSnapshotsClient(client),
		introspection: introspectionapi.NewIntrospectionClient(client),
		criImages:     cri.NewImageServiceClient(client), criRuntime: cri.NewRuntimeServiceClient(client),
	}, nil
}

// close ends the link first, or gRPC would wait to say goodbye to a frozen node.
func (a *api) close() {
	_ = a.link.Close()
	_ = a.client.Close()
}

// call runs one step, on a new connection if the last one has ended.
func (s *Socket) call(ctx context.Context, step string, work func(context.Context, *api) error) error {
	if s.api == nil || s.api.link.end.Load() != nil {
		s.Close()
		connection, err := s.dial(ctx)
		if err == nil {
			s.api, err = newAPI(connection)
		}
		if err != nil {
			return failed(step, err)
		}
	}
	err := work(metadata.AppendToOutgoingContext(ctx, namespaceHeader, Namespace), s.api)
	answer, fromNode := status.FromError(err)
	switch ended := s.api.link.end.Load(); {
	case err == nil:
	case ctx.Err() != nil:
		s.Close() // The link may be what stalled.
		err = context.Cause(ctx)
	case fromNode && ended != nil && answer.Code() == codes.Unavailable:
		err = runtimeDown(tidy(*ended))
	case fromNode:
		err = errors.New(answer.Message())
	}
	return failed(step, err)
}
