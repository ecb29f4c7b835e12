// Package containerdtest serves containerd's API inside a test, with no root and no daemon.
//
// The containers, content, images, introspection, leases, namespaces, snapshots and version services are containerd's
// own code, and so are the metadata store, the native snapshotter and the garbage collector behind them.
// Only the diff service and CRI are written here, because the real ones need root to mount snapshots.
// Comments name the files of github.com/containerd/containerd/v2 that those two follow.
package containerdtest

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/containerd/v2/plugins/services/content/contentserver"
	"github.com/containerd/containerd/v2/plugins/snapshots/native"
	"github.com/containerd/log"
	bolt "go.etcd.io/bbolt"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// Namespace is the one that CRI uses. The methods of Server look only there.
	Namespace = "k8s.io"
	// Snapshotter is the name of the only snapshotter.
	Snapshotter = "native"
)

// Server is one node's containerd. Its methods may be called from any goroutine.
type Server struct {
	// Socket is the path of the Unix socket on which it listens.
	Socket string

	db    *metadata.DB
	cri   *cri
	calls *callLog
}

// Start returns an empty containerd, which stops when the test ends.
func Start(tb testing.TB) *Server {
	tb.Helper()
	log.L.Logger.SetOutput(io.Discard) // containerd logs every fault that a test causes on purpose.
	root := shortTempDir(tb)
	snapshotRoot := filepath.Join(root, "io.containerd.snapshotter.v1."+Snapshotter)
	s := &Server{Socket: filepath.Join(root, "containerd.sock"), cri: newCRI(snapshotRoot), calls: &callLog{}}
	s.db = openDB(tb, root, snapshotRoot, s.cri)
	tb.Cleanup(s.cri.start(s.db))

	server := grpc.NewServer(append(s.calls.serverOptions(), grpc.WaitForHandlers(true))...)
	check(tb, registerPlugins(tb.Context(), server, s, root))
	contentapi.RegisterContentServer(server, contentserver.New(s.db.ContentStore()))
	diffapi.RegisterDiffServer(server, diffService{store: s.db.ContentStore()})
	runtimeapi.RegisterImageServiceServer(server, criImageService{cri: s.cri})
	runtimeapi.RegisterRuntimeServiceServer(server, criRuntimeService{cri: s.cri})

	listener, err := new(net.ListenConfig).Listen(tb.Context(), "unix", s.Socket)
	check(tb, err)
	go func() { _ = server.Serve(listener) }() // It returns only after Stop.
	tb.Cleanup(server.Stop)
	return s
}

// shortTempDir leaves the test's name out of the path, because a socket's path is limited to about 100 bytes.
func shortTempDir(tb testing.TB) string {
	tb.Helper()
	root, err := os.MkdirTemp("", "containerd") //nolint:usetesting // The path of tb.TempDir is too long.
	check(tb, err)
	tb.Cleanup(func() { check(tb, os.RemoveAll(root)) })
	return root
}

// openDB puts the stores together as plugins/metadata/plugin.go does.
func openDB(tb testing.TB, root, snapshotRoot string, events *cri) *metadata.DB {
	tb.Helper()
	blobs, err := local.NewStore(filepath.Join(root, "content"))
	check(tb, err)
	snapshotter, err := native.NewSnapshotter(snapshotRoot)
	check(tb, err)
	tb.Cleanup(func() { check(tb, snapshotter.Close()) })
	file, err := bolt.Open(filepath.Join(root, "meta.db"), 0o600, &bolt.Options{NoSync: true, NoGrowSync: true})
	check(tb, err)
	snapshotters := map[string]snapshots.Snapshotter{Snapshotter: snapshotter}
	db := metadata.NewDB(file, blobs, snapshotters, metadata.WithEventsPublisher(events))
	tb.Cleanup(func() { check(tb, db.Close()) })
	check(tb, db.Init(tb.Context()))
	return db
}

// CollectGarbage removes the content and snapshots that no image and no lease holds.
// Unlike a daemon's, this collector runs only when a test or a synchronous delete asks for it.
func (s *Server) CollectGarbage(ctx context.Context) error {
	_, err := s.db.GarbageCollect(ctx)
	return err
}

// Images lists the image records. CRI may not know all of them yet.
func (s *Server) Images(ctx context.Context) ([]images.Image, error) {
	return metadata.NewImageStore(s.db).List(inNamespace(ctx))
}

// Leases lists the leases.
func (s *Server) Leases(ctx context.Context) ([]leases.Lease, error) {
	return metadata.NewLeaseManager(s.db).List(inNamespace(ctx))
}

// Snapshots lists the snapshots of all kinds.
func (s *Server) Snapshots(ctx context.Context) ([]snapshots.Info, error) {
	var all []snapshots.Info
	err := s.db.Snapshotter(Snapshotter).Walk(inNamespace(ctx), func(_ context.Context, info snapshots.Info) error {
		all = append(all, info)
		return nil
	})
	return all, err
}

// Blobs lists the content store.
func (s *Server) Blobs(ctx context.Context) ([]content.Info, error) {
	var all []content.Info
	err := s.db.ContentStore().Walk(inNamespace(ctx), func(blob content.Info) error {
		all = append(all, blob)
		return nil
	})
	return all, err
}

func inNamespace(ctx context.Context) context.Context {
	return namespaces.WithNamespace(ctx, Namespace)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
