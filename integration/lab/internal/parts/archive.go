//go:build linux

package parts

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// image describes a container image completely, so its JSON is its cache key.
type image struct {
	Name   string
	Base   string   // Optional tar file that becomes the lowest layer.
	Layers []string `json:",omitempty"` // Tar files that lie between the base and the top layer.
	Files  []file   // The top layer.
	Config imageConfig
}

type imageConfig struct {
	User       string   `json:",omitempty"`
	Env        []string `json:",omitempty"`
	Entrypoint []string `json:",omitempty"`
	Cmd        []string `json:",omitempty"`
	WorkingDir string   `json:",omitempty"`

	ExposedPorts map[string]struct{} `json:",omitempty"`
	Volumes      map[string]struct{} `json:",omitempty"`
}

// file is a copy of From, a symbolic link to Link, a folder if Path ends in a
// slash, or else Text. Folders above it are implied.
type file struct {
	Path string
	Mode int64
	From string
	Link string
	Text string
}

// imageArchive returns the image as a file that `docker load` and `ctr import` take.
func (c Cache) imageArchive(ctx context.Context, img image) (string, error) {
	const name = "image.tar"
	description, err := json.Marshal(img)
	if err != nil {
		return "", err
	}
	repository, _, _ := strings.Cut(path.Base(img.Name), ":")
	dir, err := c.ensure(ctx, repository+"-image", []string{string(description)}, func(work workspace) error {
		top := filepath.Join(work.scratch, "top.tar")
		if err := writeTar(top, img.Files); err != nil {
			return err
		}
		layers := slices.Concat(img.Layers, []string{top})
		if img.Base != "" {
			layers = slices.Insert(layers, 0, img.Base)
		}
		files, err := archiveFiles(img, layers)
		if err != nil {
			return err
		}
		return writeTar(filepath.Join(work.out, name), files)
	})
	return filepath.Join(dir, name), err
}

// archiveFiles lays an image out as `docker save` does.
func archiveFiles(img image, layers []string) ([]file, error) {
	type rootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	}
	type configFile struct {
		OS           string      `json:"os"`
		Architecture string      `json:"architecture"`
		Config       imageConfig `json:"config"`
		RootFS       rootFS      `json:"rootfs"`
	}
	type manifest struct {
		Config   string
		RepoTags []string
		Layers   []string
	}

	var files []file
	config := configFile{OS: "linux", Architecture: runtime.GOARCH, Config: img.Config, RootFS: rootFS{Type: "layers"}}
	entry := manifest{Config: "config.json", RepoTags: []string{img.Name}}
	for _, layer := range layers {
		sum, err := fileSHA256(layer)
		if err != nil {
			return nil, err
		}
		files = append(files, file{Path: sum + ".tar", Mode: 0o644, From: layer})
		entry.Layers = append(entry.Layers, sum+".tar")
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, "sha256:"+sum)
	}
	configJSON, configErr := json.Marshal(config)
	manifestJSON, manifestErr := json.Marshal([]manifest{entry})
	return append(files,
		file{Path: entry.Config, Mode: 0o644, Text: string(configJSON)},
		file{Path: "manifest.json", Mode: 0o644, Text: string(manifestJSON)},
	), errors.Join(configErr, manifestErr)
}

func fileSHA256(name string) (string, error) {
	source, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer source.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, source)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func writeTar(name string, files []file) error {
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	defer out.Close()
	archive := tar.NewWriter(out)
	written := map[string]bool{".": true}
	for _, entry := range files {
		for _, next := range append(foldersAbove(entry.Path), entry) {
			if written[path.Clean(next.Path)] {
				continue
			}
			written[path.Clean(next.Path)] = true
			if err := next.writeTo(archive); err != nil {
				return fmt.Errorf("add %s: %w", next.Path, err)
			}
		}
	}
	return errors.Join(archive.Close(), out.Close())
}

// foldersAbove lists the parents of a relative path, outermost first.
func foldersAbove(name string) []file {
	parent := path.Dir(path.Clean(name))
	if parent == "." {
		return nil
	}
	return append(foldersAbove(parent), file{Path: parent + "/", Mode: 0o755})
}

func (f file) writeTo(archive *tar.Writer) error {
	header := &tar.Header{Name: f.Path, Mode: f.Mode, Size: int64(len(f.Text))}
	var content io.Reader = strings.NewReader(f.Text)
	switch {
	case strings.HasSuffix(f.Path, "/"):
		header.Typeflag = tar.TypeDir
	case f.Link != "":
		header.Typeflag, header.Linkname = tar.TypeSymlink, f.Link
	case f.From != "":
		source, err := os.Open(f.From)
		if err != nil {
			return err
		}
		defer source.Close()
		info, err := source.Stat()
		if err != nil {
			return err
		}
		header.Size, content = info.Size(), source
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}
