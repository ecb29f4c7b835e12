package containerd

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/testkit/layertest"
)

// task is a container's files, mounted as containerd mounts them, and a store on this machine that syncs into them.
type task struct {
	*testing.T
	root string
	ctr  *Ctr
}

// onEachWriter mounts an overlay on a lower layer, which the script fills.
func onEachWriter(t *testing.T, lowerScript string, test func(task)) {
	t.Helper()
	for _, writer := range []string{"perl", "shell"} {
		t.Run(writer, func(t *testing.T) {
			id, folder := "test-"+strings.ReplaceAll(t.Name(), "/", "-"), t.TempDir()
			if err := unix.Mount("tmpfs", folder, "tmpfs", 0, ""); err != nil {
				t.Skip("this needs the right to mount:", err)
			}
			t.Cleanup(func() { _ = unix.Unmount(folder, unix.MNT_DETACH) })
			c := task{T: t, root: filepath.Join(folder, rootOfTask(id))}
			c.run(folder, "mkdir -p lower upper work "+rootOfTask(id)+"; cd lower; "+lowerScript)
			options := fmt.Sprintf("lowerdir=%[1]s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", folder)
			c.check(unix.Mount("overlay", c.root, "overlay", 0, options))

			sh := shell.New(shell.Program("sh"), func(context.Context, shell.Run) error { return nil })
			t.Cleanup(sh.Close)
			here, err := machine.Inspect(func(script shell.Script) ([]byte, error) {
				answer, err := sh.Run(t.Context(), script)
				if writer == "shell" {
					answer = bytes.ReplaceAll(answer, []byte("/perl\n"), []byte("/hidden\n"))
				}
				return answer, err
			}, nil)
			c.check(err)
			const record = `echo '{"Runtime": {"Name": "io.containerd.runc.v2"}}'`
			c.ctr = &Ctr{shell: sh, machine: here, program: machine.Program{"sh", "-c", record}}
			test(c)
		})
	}
}

func (c task) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c task) run(folder, script string) string {
	c.Helper()
	command := exec.CommandContext(c.Context(), "sh", "-ec", script)
	command.Dir = folder
	printed, err := command.CombinedOutput()
	if err != nil {
		c.Fatalf("%s: %v: %s", script, err, printed)
	}
	return strings.TrimSpace(string(printed))
}

func (c task) want(script, wanted string) {
	c.Helper()
	if got := c.run(c.root, script); got != wanted {
		c.Errorf("%s prints\n%s\nwant\n%s", script, got, wanted)
	}
}

// sync takes entries of the forms "folder/", "link>target" and "file=content".
func (c task) sync(entries ...string) error {
	var packed bytes.Buffer
	layer := tar.NewWriter(&packed)
	for _, each := range entries {
		name, content, _ := strings.Cut(each, "=")
		header := &tar.Header{
			Name: name, Size: int64(len(content)), Mode: 0o2751, Uid: 7, Gid: 8, ModTime: time.Unix(1000, 0),
		}
		if link, target, isLink := strings.Cut(name, ">"); isLink {
			header.Name, header.Typeflag, header.Linkname = link, tar.TypeSymlink, target
		}
		c.check(layer.WriteHeader(header))
		_, err := io.WriteString(layer, content)
		c.check(err)
	}
	c.check(layer.Close())
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	return c.ctr.WriteInto(ctx, filepath.Base(filepath.Dir(c.root)), packed.Bytes())
}

func TestSyncMakesEveryKindOfChange(t *testing.T) {
	const lower = `mkdir -p gone/.deep/..er kept was-folder/x; echo longer >page; ln -s kept was-link; ln -s kept link
		touch gone/.deep/..er/-x 'gone/*' was-file kept/file; ln -s ../kept gone/link; ln -s nowhere gone/broken`
	onEachWriter(t, lower, func(c task) {
		c.check(c.sync(".wh.gone", ".wh.absent", "missing/.wh.file", "-it's\n$a *=odd", "empty=", "link>-page",
			"new/", "new/binary=\x00\x01", "page=short", "was-file/", "was-folder=file", "was-link=file"))
		c.want(`echo .[!.]* * kept/*`,
			".[!.]* -it's\n$a * empty kept link new page was-file was-folder was-link kept/file")
		c.want(`cat ./-it* empty page was-folder was-link; readlink link`, "oddshortfilefile-page")
		c.want(`stat -c '%a %u:%g %Y %s' page new/binary`, "2751 7:8 1000 5\n2751 7:8 1000 2")
		c.want(`stat -c '%A %u:%g' link new was-file`, "lrwxrwxrwx 7:8\ndrwxr-s--x 7:8\ndrwxr-s--x 7:8")
	})
}

// This is how `node --watch` watches: once for each file, whose first version lies in the image.
func TestWatcherOfOneFileSeesEverySync(t *testing.T) {
	onEachWriter(t, "echo zero >main.js", func(c task) {
		events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		c.check(err)
		defer unix.Close(events)
		_, err = unix.InotifyAddWatch(events, c.root+"/main.js", unix.IN_MODIFY)
		c.check(err)
		for _, save := range []string{"one", "", "#!/usr/bin/env node"} {
			c.check(c.sync("main.js=" + save))
			if _, err := unix.Read(events, make([]byte, 4096)); err != nil {
				c.Errorf("the save %q gave no event: %v", save, err)
			}
			c.want("cat main.js", save)
		}
	})
}

func TestSyncLeavesOtherNamesAndRunningCodeAlone(t *testing.T) {
	onEachWriter(t, "echo old >lower; ln lower lower2; echo old >target; ln -s target link", func(c task) {
		c.run(c.root, "for name in upper library run.sh script; do echo old >$name; done; ln upper upper2")
		var inUse []*os.File
		for _, name := range []string{"library", "run.sh", "script"} {
			opened, err := os.Open(filepath.Join(c.root, name))
			c.check(err)
			defer opened.Close()
			inUse = append(inUse, opened)
		}
		c.check(c.sync("link=3", "library=\x7fELF\x00", "run.sh=4", "script=#!/bin/bash -e"))
		// This container has no processes, so a watcher among them cannot be ruled out.
		for _, linked := range []string{"lower=1", "upper=2"} {
			if err := c.sync(linked); !errors.Is(err, store.ErrWatcherLost) {
				c.Errorf("%s gives %v, want %v", linked, err, store.ErrWatcherLost)
			}
		}

		c.want("cat lower2 upper2 target lower upper link run.sh", "old\nold\nold\n1234")
		for _, opened := range inUse {
			if read, _ := io.ReadAll(opened); string(read) != "old\n" {
				c.Errorf("a program that has %s open reads %q", filepath.Base(opened.Name()), read)
			}
		}
	})
}

// meanwhile repeats a step until stop is called.
func meanwhile(step func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step()
		}
	})
	return func() { cancel(); running.Wait() }
}

func TestReaderNeverSeesHalfASync(t *testing.T) {
	onEachWriter(t, "printf a >page", func(c task) {
		if c.ctr.machine.PathOf("perl") == "" {
			c.Skip("a shell cannot take a lease")
		}
		saves := []string{"a", strings.Repeat("b", 1<<20), strings.Repeat("c", 1<<19)}
		defer meanwhile(func() {
			read, err := os.ReadFile(c.root + "/page")
			if got := string(read); err != nil || got != saves[0] && got != saves[1] && got != saves[2] {
				c.Errorf("read %d bytes, which are no whole save: %v", len(got), err)
			}
			time.Sleep(100 * time.Microsecond)
		})()
		for i := range 15 {
			// On a busy machine, the reader may keep the file open for so long that it is replaced.
			if err := c.sync("page=" + saves[i%len(saves)]); !errors.Is(err, store.ErrWatcherLost) {
				c.check(err)
			}
		}
	})
}

func TestSyncStaysInsideWhileLinksAreSwappedIn(t *testing.T) {
	onEachWriter(t, "mkdir app", func(c task) {
		outside := c.TempDir()
		c.run(outside, "mkdir gone; echo safe >page; echo safe >gone/page; touch -d @1 page gone/page gone")
		before, err := layertest.ReadTree(outside)
		c.check(err)
		// Each of these is swapped with a link to a matching path outside the container.
		swapped := map[string]string{"app/folder": "", "app/page": "/page", "app/gone": "/gone"}
		for range 10 {
			c.run(c.root, "rm -rf app; mkdir -p app/folder app/gone; touch app/page app/gone/page app/folder/page")
			for name, target := range swapped {
				c.check(os.Symlink(outside+target, filepath.Join(c.root, name+"~")))
			}
			stop := meanwhile(func() {
				for name := range swapped {
					at := filepath.Join(c.root, name)
					_ = unix.Renameat2(unix.AT_FDCWD, at, unix.AT_FDCWD, at+"~", unix.RENAME_EXCHANGE)
				}
				drafts, _ := filepath.Glob(c.root + "/app/.*")
				for _, draft := range drafts {
					_ = os.Remove(draft)
					_ = os.Symlink(outside+"/page", draft)
				}
			})
			// Any of them may fail.
			for _, entry := range []string{"page=x", "folder/page=x", "folder/", "new=x", "link>x", ".wh.gone"} {
				_ = c.sync("app/" + entry)
			}
			stop()
		}
		after, err := layertest.ReadTree(outside)
		c.check(err)
		if differences := after.Differences(before); differences != "" {
			c.Errorf("the node's own files have changed:\n%s", differences)
		}
	})
}
