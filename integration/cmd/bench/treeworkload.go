//go:build linux

package main

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

const (
	treeDockerfile = "FROM " + lab.BaseImage + "\nCOPY . /app\n"
	editedFile     = "src/net/http/server.go"

	leastTreeFiles = 15_000
	leastTreeSize  = 100e6
)

// tree is a project of many real files, all in one layer: the Go distribution without its programs.
type tree struct {
	workload
	folder string
}

// newTree makes a copy, which lasts until the case ends.
func (r *rig) newTree(ctx context.Context) (tree, error) { return r.newTreeIn(ctx, "tree") }

func (r *rig) newTreeIn(ctx context.Context, name string) (tree, error) {
	t := tree{workload: r.workload, folder: filepath.Join(r.user.Home, name)}
	r.afterCase(func(context.Context) error { return os.RemoveAll(t.folder) })
	const script = `cp -RL "$0" "$1" && rm -r "$1/bin" "$1/pkg"`
	if err := process.Run(exec.CommandContext(ctx, "sh", "-c", script, t.goroot, t.folder)); err != nil {
		return t, err
	}
	files, size, err := measureFolder(t.folder)
	if err == nil && (files < leastTreeFiles || size < leastTreeSize) {
		err = fmt.Errorf("this Go distribution gives only %d files and %s", files, megabytes(size))
	}
	r.log.Printf("%s: the tree has %d files and %s", r.current, files, megabytes(size))
	return t, err
}

// edit adds a line to one file, and returns that line.
func (t tree) edit() (string, error) {
	line := "// " + rand.Text()
	file, err := os.OpenFile(filepath.Join(t.folder, editedFile), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintln(file, line)
	return line, errors.Join(err, file.Close())
}

// build edits the tree, and has BuildKit make an image of it.
func (t tree) build(ctx context.Context, name string) (image, error) {
	line, err := t.edit()
	if err != nil {
		return image{}, err
	}
	if err := t.buildx(ctx, name, treeDockerfile, t.folder); err != nil {
		return image{}, err
	}
	built, err := t.inspect(ctx, name)
	built.lastLine = line
	return built, err
}

// treeArchive writes a tree to an archive as an image's only layer, which is far cheaper than building it.
type treeArchive struct {
	tree
	path   string
	copies int
	// renewsTimes gives every file a new time in each build, as `RUN npm ci` does.
	renewsTimes bool
}

func (a treeArchive) build(_ context.Context, name string) (_ image, err error) {
	if _, err := a.edit(); err != nil {
		return image{}, err
	}
	layer, err := os.CreateTemp(a.dir, "layer")
	if err != nil {
		return image{}, err
	}
	defer func() { err = errors.Join(err, layer.Close(), os.Remove(layer.Name())) }()
	diffID, err := a.writeLayer(layer)
	if err != nil {
		return image{}, err
	}
	file, err := os.Create(a.path)
	if err != nil {
		return image{}, err
	}
	made := image{name: name, diffIDs: []digest.Digest{diffID}}
	made.id, err = writeSaved(file, made, layer)
	return made, errors.Join(err, file.Close())
}

func (a treeArchive) writeLayer(to io.Writer) (digest.Digest, error) {
	buffered := bufio.NewWriterSize(to, 1<<20)
	compressor := gzip.NewWriter(buffered)
	digester := digest.Canonical.Digester()
	layer := tar.NewWriter(io.MultiWriter(compressor, digester.Hash()))
	for number := range a.copies {
		err := fs.WalkDir(os.DirFS(a.folder), ".", func(name string, _ fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return a.addFile(layer, name, fmt.Sprint("app", number))
		})
		if err != nil {
			return "", err
		}
	}
	err := errors.Join(layer.Close(), compressor.Close(), buffered.Flush())
	return digester.Digest(), err
}

func (a treeArchive) addFile(layer *tar.Writer, name, below string) error {
	file, err := os.Open(filepath.Join(a.folder, name))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: path.Join(below, name), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	if a.renewsTimes {
		header.ModTime = time.Now()
	}
	if info.IsDir() {
		header.Typeflag = tar.TypeDir
		return layer.WriteHeader(header)
	}
	header.Size = info.Size()
	if err := layer.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(layer, file)
	return err
}

// writeSaved writes an image of one layer in Docker's own format, and returns its ID.
func writeSaved(to io.Writer, made image, layer *os.File) (digest.Digest, error) {
	const layerPath = "layer.tar"
	info, err := layer.Stat()
	if err != nil {
		return "", err
	}
	archive := tar.NewWriter(to)
	if err := archive.WriteHeader(&tar.Header{Name: layerPath, Mode: 0o644, Size: info.Size()}); err != nil {
		return "", err
	}
	if _, err := io.Copy(archive, io.NewSectionReader(layer, 0, info.Size())); err != nil {
		return "", err
	}
	id, err := writeDocuments(archive, made, []string{layerPath})
	return id, errors.Join(err, archive.Close())
}
