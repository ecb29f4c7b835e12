//go:build linux

package image

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/clients"
)

// contentEngine is a Docker with the containerd image store, which holds one image and can be restarted.
type contentEngine struct {
	contentapi.UnimplementedContentServer
	files    imagetest.Files
	manifest ocispec.Descriptor
	socket   string
	server   *http.Server

	pings atomic.Int32 // Each new client sends one.
	saves atomic.Int32
}

func startContentEngine(t *testing.T) *contentEngine {
	t.Helper()
	e := &contentEngine{files: imagetest.Files{}, socket: filepath.Join(t.TempDir(), "s")}
	e.manifest = e.files.Image("amd64", "a", "b")
	e.files.Layout(e.manifest)
	t.Setenv("DOCKER_HOST", "unix://"+e.socket)
	t.Setenv("DEVLOAD_ENGINE", "docker")
	e.start(t)
	return e
}

func (e *contentEngine) start(t *testing.T) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", e.socket)
	must(t, err)
	content := grpc.NewServer()
	contentapi.RegisterContentServer(content, e)
	server := &http.Server{Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			content.ServeHTTP(w, r)
		} else {
			e.serveAPI(w, r)
		}
	})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	e.server = server
}

func (e *contentEngine) serveAPI(w http.ResponseWriter, r *http.Request) {
	switch path.Base(r.URL.Path) {
	case "_ping":
		e.pings.Add(1)
	case "json":
		fmt.Fprintf(w, `{"Id": %q, "Descriptor": %s}`, e.manifest.Digest, imagetest.JSON(e.manifest))
	case "get":
		e.saves.Add(1)
		_, _ = w.Write(e.files.Tar())
	default:
		http.NotFound(w, r)
	}
}

func (e *contentEngine) blob(id string) []byte {
	return e.files[ociarchive.BlobPath(digest.Digest(id))]
}

func (e *contentEngine) Info(_ context.Context, r *contentapi.InfoRequest) (*contentapi.InfoResponse, error) {
	return &contentapi.InfoResponse{Info: &contentapi.Info{Size: int64(len(e.blob(r.GetDigest())))}}, nil
}

func (e *contentEngine) Read(r *contentapi.ReadContentRequest, stream contentapi.Content_ReadServer) error {
	return stream.Send(&contentapi.ReadContentResponse{Data: e.blob(r.GetDigest())})
}

func sharedClients(t *testing.T) Options {
	t.Helper()
	shared := clients.New(clients.Target{})
	t.Cleanup(shared.Close)
	return Options{Clients: shared}
}

func openAndRead(t *testing.T, options Options) error {
	t.Helper()
	set, err := Open(t.Context(), options, InEngine("app:dev"))
	if err != nil {
		return err
	}
	defer set.Close()
	return readAll(t, set.Images[0].Variants[0])
}

func TestSetsShareOneEngine(t *testing.T) {
	docker := startContentEngine(t)
	options := sharedClients(t)
	first, err := Open(t.Context(), options, InEngine("app:dev"))
	must(t, err)
	defer first.Close()

	var others sync.WaitGroup
	for range 8 {
		others.Go(func() {
			for range 10 {
				if err := openAndRead(t, options); err != nil {
					t.Error(err)
				}
			}
		})
	}
	others.Wait()

	must(t, readAll(t, first.Images[0].Variants[0]))
	if docker.pings.Load() != 1 || docker.saves.Load() != 0 {
		t.Errorf("%d clients and %d saves, want 1 and 0", docker.pings.Load(), docker.saves.Load())
	}
}

func TestSharedEngineServesSingleBlobsAfterARestart(t *testing.T) {
	docker := startContentEngine(t)
	options := sharedClients(t)
	earlier, err := Open(t.Context(), options, InEngine("app:dev"))
	must(t, err)
	defer earlier.Close()

	must(t, docker.server.Close())
	// The first read may only find that the connection has ended. The second then fails to make a new one.
	for range 2 {
		if err := readAll(t, earlier.Images[0].Variants[0]); err == nil {
			t.Fatal("a stopped engine gave a layer")
		}
	}
	if err := openAndRead(t, options); problem.CodeOf(err) != problem.EngineUnreachable {
		t.Errorf("a stopped engine gives %v", err)
	}

	docker.start(t)
	must(t, openAndRead(t, options))
	if docker.saves.Load() != 0 {
		t.Error("the whole image was saved")
	}
}

func TestSharedClientsSeeWhatNerdctlHasBuiltSince(t *testing.T) {
	withNerdctl(t, "cat '"+imagetest.Save(t, imagetest.Archive("app:dev", "a").Tar())+"'")
	folder, _, _ := strings.Cut(os.Getenv("PATH"), ":")
	program := filepath.Join(folder, "nerdctl")
	withImage, err := os.ReadFile(program)
	must(t, err)
	options := sharedClients(t)

	must(t, os.WriteFile(program, []byte("#!/bin/sh\n[ $1 != namespace ] || echo default\n"), 0o700))
	if err := openAndRead(t, options); problem.CodeOf(err) != problem.ImageNotFound {
		t.Fatalf("an empty engine gives %v", err)
	}
	must(t, os.WriteFile(program, withImage, 0o700))
	must(t, openAndRead(t, options))
}
