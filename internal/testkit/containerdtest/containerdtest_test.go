package containerdtest

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	namespacesapi "github.com/containerd/containerd/api/services/namespaces/v1"
	versionapi "github.com/containerd/containerd/api/services/version/v1"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/content/proxy"
	"github.com/containerd/containerd/v2/pkg/oci"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/devload/devload/internal/testkit/imagetest"
)

// The tests in internal/suites/contract cover what a load uses. These cover the rest.

const testName = "docker.io/library/app:dev"

func dial(t *testing.T, s *Server) *grpc.ClientConn {
	t.Helper()
	connection, err := grpc.NewClient("unix:"+s.Socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	return connection
}

// addPackedImage writes an image's blobs and its name, and unpacks nothing.
func addPackedImage(t *testing.T, connection *grpc.ClientConn) (manifest ocispec.Descriptor) {
	t.Helper()
	ctx := inNamespace(t.Context())
	store := proxy.NewContentStore(contentapi.NewContentClient(connection))
	files := imagetest.Files{}
	manifest = files.Image("amd64", "one")
	for path, data := range files {
		blob := imagetest.Files{}.Blob("", data)
		check(t, content.WriteBlob(ctx, store, path, bytes.NewReader(data), blob))
	}
	image := &imagesapi.Image{Name: testName, Target: oci.DescriptorToProto(manifest)}
	_, err := imagesapi.NewImagesClient(connection).Create(ctx, &imagesapi.CreateImageRequest{Image: image})
	check(t, err)
	return manifest
}

func TestCRILearnsOfANameLateAndListsABrokenImage(t *testing.T) {
	s := Start(t)
	s.SetCRIDelay(time.Hour)
	connection := dial(t, s)
	list := func() []*runtimeapi.Image {
		listed, err := runtimeapi.NewImageServiceClient(connection).ListImages(t.Context(), nil)
		check(t, err)
		return listed.GetImages()
	}

	addPackedImage(t, connection)
	if listed := list(); len(listed) != 0 {
		t.Errorf("CRI lists %v before it has had the event", listed)
	}
	s.SyncCRI(t.Context())
	if listed := list(); len(listed) != 1 || !slices.Equal(listed[0].GetRepoTags(), []string{testName}) {
		t.Errorf("CRI lists %v, want only %s", listed, testName)
	}
	if id, _, err := s.ReadFile(t.Context(), testName, "file"); id == "" || err == nil {
		t.Errorf("got the ID %q and the error %v, want a known image that cannot run", id, err)
	}
}

func TestBlobsCanBeReadBack(t *testing.T) {
	connection := dial(t, Start(t))
	manifest := addPackedImage(t, connection)

	store := proxy.NewContentStore(contentapi.NewContentClient(connection))
	data, err := content.ReadBlob(inNamespace(t.Context()), store, manifest)
	check(t, err)
	if got := manifest.Digest.Algorithm().FromBytes(data); got != manifest.Digest {
		t.Errorf("read %s, want %s", got, manifest.Digest)
	}
}

func TestServerDescribesItself(t *testing.T) {
	ctx := t.Context()
	connection := dial(t, Start(t))
	addPackedImage(t, connection)

	listed, err := namespacesapi.NewNamespacesClient(connection).List(ctx, &namespacesapi.ListNamespacesRequest{})
	check(t, err)
	if all := listed.GetNamespaces(); len(all) != 1 || all[0].GetName() != Namespace {
		t.Errorf("got the namespaces %v, want only %s", all, Namespace)
	}
	version, err := versionapi.NewVersionClient(connection).Version(ctx, &emptypb.Empty{})
	check(t, err)
	if !strings.HasPrefix(version.GetVersion(), "2.") {
		t.Errorf("got the version %q, want 2.x", version.GetVersion())
	}
	status, err := runtimeapi.NewRuntimeServiceClient(connection).Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	check(t, err)
	if config := status.GetInfo()["config"]; !strings.Contains(config, "io.containerd.runc.v2") {
		t.Errorf("got the configuration %q, want one with runc", config)
	}
}

func TestCallsAreLoggedWithTheirConnection(t *testing.T) {
	s := Start(t)
	addPackedImage(t, dial(t, s))
	_, err := versionapi.NewVersionClient(dial(t, s)).Version(t.Context(), &emptypb.Empty{})
	check(t, err)

	calls := s.TakeCalls()
	create, version := calls[len(calls)-2], calls[len(calls)-1]
	if create.Method != "Images.Create" || !create.IsWrite() || create.Connection != calls[0].Connection {
		t.Errorf("got %v, want Images.Create as a write on the first connection", create)
	}
	if version.Method != "Version.Version" || version.IsWrite() || version.Connection == create.Connection {
		t.Errorf("got %v, want Version.Version as a read on another connection", version)
	}
}
