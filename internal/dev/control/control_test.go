package control

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

const shop = "/home/me/shop/devload.yaml"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ownFolders keeps a test away from the user's devs. A test's usual folder has too long a path for a socket.
func ownFolders(t *testing.T) folders {
	t.Helper()
	parent, err := os.MkdirTemp("", "c") //nolint:usetesting // See above.
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(parent)) })
	return folders{filepath.Join(parent, "a"), filepath.Join(parent, "b")}
}

func (f folders) start(t *testing.T, key string, handler Handler) (stop func()) {
	t.Helper()
	stop, err := f.serve(t.Context(), key, handler)
	check(t, err)
	t.Cleanup(stop)
	return stop
}

// having answers as a dev with these images does.
func having(own ...string) Handler {
	return func(_ context.Context, names []string) (images []Image, _ error) {
		if len(names) == 0 {
			names = own
		}
		for _, name := range names {
			if !slices.Contains(own, name) {
				return nil, problem.Usage.Errorf("there is no image %s", name)
			}
			images = append(images, Image{Name: name, State: event.StateReady})
		}
		return images, nil
	}
}

// hanging reports each call's start and end.
func hanging(news chan<- string) Handler {
	return func(ctx context.Context, _ []string) ([]Image, error) {
		news <- "asked"
		<-ctx.Done()
		news <- "ended"
		return nil, problem.Interrupted.Errorf("interrupted")
	}
}

// outcome is the sorted names of the images, or the error's code and text.
func outcome(images []Image, err error) string {
	if err != nil {
		return fmt.Sprintf("%s: %s", problem.CodeOf(err), err)
	}
	var names []string
	for _, each := range images {
		names = append(names, each.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ") + "."
}

func (f folders) want(t *testing.T, start string, names ...string) {
	t.Helper()
	if got := outcome(f.wait(t.Context(), []string{shop}, names, 0)); !strings.HasPrefix(got, start) {
		t.Errorf("wait %v gives %q, want %q", names, got, start)
	}
}

func TestImagesAndTheErrorsCodeSurviveTheTrip(t *testing.T) {
	sent := []Image{{
		Name: "api", Ref: "api:devload-1", State: event.StateFailed, Ports: []string{"127.0.0.1:8080"},
		Workloads: []event.Workload{{Name: "deployment/shop/api", Replicas: 2}},
	}}
	f := ownFolders(t)
	f.start(t, shop, func(context.Context, []string) ([]Image, error) {
		return sent, problem.BuildFailed.Errorf("main.go:3: 100%% wrong\nsecond line")
	})
	got, err := f.wait(t.Context(), []string{shop}, nil, 0)
	if !reflect.DeepEqual(got, sent) || outcome(got, err) != "build-failed: main.go:3: 100% wrong\nsecond line" {
		t.Errorf("got %+v and %s", got, outcome(got, err))
	}
}

func TestEachNameGoesToTheDevThatHasIt(t *testing.T) {
	f := ownFolders(t)
	f.start(t, shop, having("api", "base"))
	f.start(t, shop, having("web", "base"))
	f.start(t, "/home/me/other/devload.yaml", having("other"))
	f.want(t, "api base web.")
	f.want(t, "web.", "web")
	f.want(t, "api web.", "api", "web")
	f.want(t, "usage: there is no image other", "api", "other")
}

func TestFailureDoesNotWaitForAnotherDev(t *testing.T) {
	f := ownFolders(t)
	f.start(t, shop, hanging(make(chan string, 2)))
	f.start(t, shop, func(context.Context, []string) ([]Image, error) {
		return nil, problem.RolloutFailed.Errorf("web crashes")
	})
	f.want(t, "rollout-failed: web crashes")
}

func TestDevThatIsStillStartingIsAwaited(t *testing.T) {
	f := ownFolders(t)
	f.start(t, shop, having("api"))
	result := make(chan string)
	for _, names := range [][]string{{"web"}, {"api", "web"}} {
		go func() { result <- outcome(f.wait(t.Context(), []string{shop}, names, time.Minute)) }()
	}
	time.Sleep(3 * lookInterval)
	f.start(t, shop, having("web"))
	got := []string{<-result, <-result}
	slices.Sort(got)
	if fmt.Sprint(got) != "[api web. web.]" {
		t.Errorf("got %q", got)
	}
}

func TestGivingUpEndsTheHandlersCall(t *testing.T) {
	f, news := ownFolders(t), make(chan string, 2)
	f.start(t, shop, hanging(news))
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() {
		<-news
		cancel(problem.Timeout.Errorf("too slow"))
	}()
	if got := outcome(f.wait(ctx, []string{shop}, nil, 0)); got != "timeout: too slow" {
		t.Errorf("got %q", got)
	}
	select {
	case <-news:
	case <-time.After(time.Minute):
		t.Error("the handler's call goes on")
	}
}

func TestDevThatEndsMeanwhileSaysSoAndLeavesNothing(t *testing.T) {
	f, news := ownFolders(t), make(chan string, 2)
	stop := f.start(t, shop, hanging(news))
	go func() {
		<-news
		stop()
	}()
	f.want(t, "no-dev: dev has ended")
	stop()
	if left, _ := os.ReadDir(f[0]); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

// listenAsKilled returns a listener whose socket stays when it is closed.
func (f folders) listenAsKilled(t *testing.T) net.Listener {
	t.Helper()
	listener, err := f.listen(t.Context(), shop)
	check(t, err)
	if unix, isUnix := listener.(*net.UnixListener); isUnix {
		unix.SetUnlinkOnClose(false)
	}
	return listener
}

func TestDevThatIsKilledMeanwhile(t *testing.T) {
	f := ownFolders(t)
	listener := f.listenAsKilled(t)
	defer listener.Close()
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = connection.Read(make([]byte, 1))
			_ = connection.Close()
		}
	}()
	f.want(t, "no-dev: dev has ended")
}

func TestStaleSocketIsPassedOverAndLaterRemoved(t *testing.T) {
	f := ownFolders(t)
	f.want(t, "no-dev: no dev is running")
	listener := f.listenAsKilled(t)
	check(t, listener.Close())
	f.want(t, "no-dev: no dev is running")

	f.start(t, shop, having("api"))
	sockets, _ := filepath.Glob(filepath.Join(f[0], "*"))
	for _, socket := range sockets {
		check(t, os.Chtimes(socket, time.Time{}, time.Now().Add(-time.Hour)))
	}
	f.start(t, shop, having("web"))
	f.want(t, "api web.")
	if _, err := os.Lstat(listener.Addr().String()); err == nil {
		t.Error("the stale socket is still there")
	}
}

func TestNeitherSideUsesAFolderThatOthersCanReach(t *testing.T) {
	for name, spoil := range map[string]func(folder string) error{
		"an open mode": func(folder string) error { return os.Chmod(folder, 0o755) },
		"another owner": func(folder string) error {
			return os.Chown(folder, os.Getuid()+1, -1)
		},
		"a link": func(folder string) error {
			check(t, os.Rename(folder, folder+"2"))
			return os.Symlink(folder+"2", folder)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := ownFolders(t)
			f.start(t, shop, having("planted"))
			if err := spoil(f[0]); err != nil {
				t.Skipf("this user cannot set that up: %s", err)
			}
			f.want(t, "no-dev: no dev of this project can be reached: "+f[0]+" is not a folder that only you can use")
			_, err := f[:1].serve(t.Context(), shop, having("api"))
			if err == nil || !strings.Contains(err.Error(), "only you can use") {
				t.Errorf("dev got %v", err)
			}
			f.start(t, shop, having("api"))
			f.want(t, "api.")
		})
	}
}

func TestFolderWhosePathIsTooLongIsNamed(t *testing.T) {
	long := folders{filepath.Join(t.TempDir(), strings.Repeat("x", 80))}
	_, err := long.serve(t.Context(), shop, having())
	if err == nil || !strings.Contains(err.Error(), long[0]+" is too long") {
		t.Errorf("got %v", err)
	}
}

func TestFirstFolderIsTheSameInAnyEnvironment(t *testing.T) {
	before := usualFolders()[0]
	for _, variable := range []string{"TMPDIR", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "HOME"} {
		t.Setenv(variable, t.TempDir())
	}
	if after := usualFolders()[0]; after != before {
		t.Errorf("%s has moved to %s", before, after)
	}
}
