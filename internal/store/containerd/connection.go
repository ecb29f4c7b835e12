package containerd

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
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

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

const (
	namespaceHeader = "containerd-namespace"
	largestAnswer   = 16 << 20 // This is containerd's own limit.
	writeBuffer     = 64 << 10
)

// connection is containerd's services over one link. gRPC is not left to connect
// again, since it would do so in the background, on a shell that others use too.
type connection struct {
	link   *watchedLink
	client *grpc.ClientConn

	containers    containersapi.ContainersClient
	content       contentapi.ContentClient
	diff          diffapi.DiffClient
	images        imagesapi.ImagesClient
	introspection introspectionapi.IntrospectionClient
	leases        leasesapi.LeasesClient
	snapshots     snapshotsapi.SnapshotsClient
	criImages     cri.ImageServiceClient
	criRuntime    cri.RuntimeServiceClient
}

// watchedLink remembers why it ended, since gRPC reports that only inside a message of its own.
type watchedLink struct {
	net.Conn
	taken atomic.Bool
	end   atomic.Pointer[error]
}

func (l *watchedLink) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	return n, l.remember(err)
}

func (l *watchedLink) Write(p []byte) (int, error) {
	n, err := l.Conn.Write(p)
	return n, l.remember(err)
}

func (l *watchedLink) remember(err error) error {
	if err != nil {
		l.end.CompareAndSwap(nil, &err)
	}
	return err
}

// dialOnce gives gRPC the link, and refuses its tries to connect again.
func (l *watchedLink) dialOnce(context.Context, string) (net.Conn, error) {
	wasTaken := l.taken.Swap(true)
	if wasTaken {
		return nil, net.ErrClosed
	}
	return l, nil
}

func newConnection(over net.Conn) (*connection, error) {
	link := &watchedLink{Conn: over}
	client, err := grpc.NewClient("passthrough:///containerd",
		grpc.WithContextDialer(link.dialOnce),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithWriteBufferSize(writeBuffer),
		// gRPC must not give up on a slow node. The caller's context ends the wait for a stalled one.
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: leaseLife}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestAnswer)))
	if err != nil {
		return nil, errors.Join(err, over.Close())
	}
	return &connection{
		link:          link,
		client:        client,
		containers:    containersapi.NewContainersClient(client),
		content:       contentapi.NewContentClient(client),
		diff:          diffapi.NewDiffClient(client),
		images:        imagesapi.NewImagesClient(client),
		introspection: introspectionapi.NewIntrospectionClient(client),
		leases:        leasesapi.NewLeasesClient(client),
		snapshots:     snapshotsapi.NewSnapshotsClient(client),
		criImages:     cri.NewImageServiceClient(client),
		criRuntime:    cri.NewRuntimeServiceClient(client),
	}, nil
}

// close ends the link first, or gRPC would wait to say goodbye to a frozen node.
func (c *connection) close() {
	_ = c.link.Close()
	_ = c.client.Close()
}

// connect opens a new connection if the last one has ended.
func (a *API) connect(ctx context.Context) error {
	if a.connection != nil && a.connection.link.end.Load() == nil {
		return nil
	}
	a.Close()
	link, err := a.dial(ctx)
	if err != nil {
		return err
	}
	a.connection, err = newConnection(link)
	return err
}

// call runs one step in the kubelet's namespace, and puts its failure in the user's words.
func (a *API) call(ctx context.Context, step string, work func(context.Context, *connection) error) error {
	if err := a.connect(ctx); err != nil {
		return store.Failed(step, err)
	}
	err := work(metadata.AppendToOutgoingContext(ctx, namespaceHeader, Namespace), a.connection)
	answer, isGRPC := status.FromError(err)
	linkEnd := a.connection.link.end.Load()
	switch {
	case err == nil:
	case ctx.Err() != nil:
		a.Close() // The link may be what stalled.
		err = context.Cause(ctx)
	case isGRPC && linkEnd != nil && answer.Code() == codes.Unavailable:
		err = store.RuntimeDown(shell.LastLine(*linkEnd))
	case isGRPC:
		err = errors.New(answer.Message())
	}
	return store.Failed(step, err)
}
