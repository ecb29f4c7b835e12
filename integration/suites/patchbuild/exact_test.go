//go:build integration

package patchbuild

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/containerd/containerd/v2/pkg/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"

	"github.com/devload/devload/integration/harness"
)

var (
	patchCases = flag.Int("patch-cases", 15, "how many edits TestPatchBuildEqualsBuildKits makes")
	patchSeed  = flag.Uint64("patch-seed", 1, "the seed of its first Dockerfile")
)

const editsForEachDockerfile = 5

func TestPatchBuildEqualsBuildKits(t *testing.T) {
	harness.ParallelGroup(t)
	base := harness.EmptyProject(t)
	base.Write("Dockerfile", patchBaseDockerfile)
	base.Run("build")
	var patched, empty, failed atomic.Int64
	t.Cleanup(func() {
		t.Logf("of %d cases, %d were patch builds with files, %d with none, and %d refused by BuildKit too",
			*patchCases, patched.Load(), empty.Load(), failed.Load())
		if patched.Load()*5 < int64(*patchCases) {
			t.Error("fewer than a fifth were patch builds with files, so this has compared too little")
		}
	})
	for number := range uint64(*patchCases / editsForEachDockerfile) {
		seed := *patchSeed + number
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			harness.Parallel(t)
			d := drawing{Rand: rand.New(rand.NewPCG(seed, 0)), Project: harness.EmptyProject(t), base: base.Image()}
			d.fill()
			var story strings.Builder
			fmt.Fprintf(&story, "%s\n%s\n", harness.ReadFile(t, d.Path("Dockerfile")),
				harness.ReadFile(t, d.Path(".dockerignore")))
			d.Try("build", "--platform=linux/amd64")
			for range editsForEachDockerfile {
				fmt.Fprintln(&story, d.edit())
				if d.IntN(2) == 1 {
					fmt.Fprintln(&story, d.edit())
				}
				built := d.Try("build", "--patch", "--platform=linux/amd64")
				fmt.Fprintln(&story, "=>", built.Stdout+strings.SplitAfter(built.Stderr, "\n")[0])
				hasChmod := strings.Contains(story.String(), "\nchmod")
				switch {
				case built.Status != 0:
					failed.Add(1)
				case strings.Contains(built.Stdout, harness.PatchBuildMark+" 0 files"):
					empty.Add(1)
				case strings.Contains(built.Stdout, harness.PatchBuildMark):
					patched.Add(1)
				case hasChmod:
					// BuildKit's cache would miss a folder's new mode, so this whole build is compared too.
				default:
					continue
				}
				compareWithBuildKit(d.Project, built.Status == 0, story.String())
			}
		})
	}
}

// buildReference has BuildKit alone build the folder. A link with a new name makes it read every file,
// since it would otherwise miss a folder's new mode, and spoil its cache for the next build too.
func buildReference(p *harness.Project) harness.Outcome {
	p.T.Helper()
	link := p.Path("../" + harness.Unique("context"))
	harness.Check(p.T, os.Symlink(p.Dir, link))
	return p.Start(p.Program("docker-buildx",
		"build", "--quiet", "--provenance=false", "--output=type=docker,dest=../reference.tar", link))()
}

func filesOfLastBuild(p *harness.Project) []string {
	p.T.Helper()
	harness.Docker(p.T, "save", "--output", p.Path("../last.tar"), p.Image())
	return unpackArchive(p.T, p.Path("../last.tar"))
}

func compareWithBuildKit(p *harness.Project, wasBuilt bool, story string) {
	p.T.Helper()
	reference := buildReference(p)
	if wasBuilt != (reference.Status == 0) {
		p.T.Fatalf("BuildKit ended with status %d and %s\n%s", reference.Status, reference.Stderr, story)
	}
	if !wasBuilt {
		return
	}
	got, want := filesOfLastBuild(p), unpackArchive(p.T, p.Path("../reference.tar"))
	without := func(lines, others []string) string {
		isShared := func(line string) bool { return slices.Contains(others, line) }
		return strings.Join(slices.DeleteFunc(slices.Clone(lines), isShared), "\n")
	}
	if !slices.Equal(got, want) {
		p.T.Fatalf("only the patch build has\n%s\nand only BuildKit's\n%s\n\n%s",
			without(got, want), without(want, got), story)
	}
}

// unpackArchive has containerd's own code unpack an image. It returns the config and a line for each path.
func unpackArchive(t *testing.T, file string) []string {
	t.Helper()
	members := map[string][]byte{}
	eachMember(t, []byte(harness.ReadFile(t, file)), func(header *tar.Header, content []byte) {
		members[header.Name] = content
	})
	var manifests []struct {
		Config string
		Layers []string
	}
	harness.Check(t, json.Unmarshal(members["manifest.json"], &manifests))
	var config struct {
		Config           json.RawMessage
		Architecture, OS string
	}
	harness.Check(t, json.Unmarshal(members[manifests[0].Config], &config))
	root := t.TempDir()
	for _, name := range manifests[0].Layers {
		stream, err := compression.DecompressStream(bytes.NewReader(members[name]))
		harness.Check(t, err)
		layer, err := io.ReadAll(stream)
		harness.Check(t, errors.Join(err, stream.Close()))
		if name == manifests[0].Layers[len(manifests[0].Layers)-1] {
			wantEveryFolderListed(t, layer)
		}
		_, err = archive.Apply(t.Context(), root, bytes.NewReader(layer))
		harness.Check(t, err)
	}
	lines := append(describeTree(t, root), fmt.Sprintf("%s/%s %s", config.OS, config.Architecture, config.Config))
	harness.Check(t, os.RemoveAll(root))
	return lines
}

func eachMember(t *testing.T, packed []byte, visit func(*tar.Header, []byte)) {
	t.Helper()
	for reader := tar.NewReader(bytes.NewReader(packed)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		harness.Check(t, err)
		content, err := io.ReadAll(reader)
		harness.Check(t, err)
		visit(header, content)
	}
}

// wantEveryFolderListed matters since Docker's classic store gives a folder that a layer leaves out to root.
func wantEveryFolderListed(t *testing.T, layer []byte) {
	t.Helper()
	listed := map[string]bool{".": true}
	eachMember(t, layer, func(header *tar.Header, _ []byte) {
		name := path.Clean(header.Name)
		listed[name] = true
		if !listed[path.Dir(name)] {
			t.Errorf("the top layer has %s before its folder", name)
		}
	})
}

func describeTree(t *testing.T, root string) (lines []string) {
	t.Helper()
	harness.Check(t, filepath.Walk(root, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == root || strings.HasPrefix(name, root+"/bin/") {
			return err
		}
		stat, _ := info.Sys().(*syscall.Stat_t)
		line := fmt.Sprintf("%s %s %d:%d", strings.TrimPrefix(name, root), info.Mode(), stat.Uid, stat.Gid)
		if target, err := os.Readlink(name); err == nil {
			line += " -> " + target
		}
		if info.Mode().IsRegular() {
			line += fmt.Sprintf(" %.6x", sha256.Sum256([]byte(harness.ReadFile(t, name))))
		}
		lines = append(lines, line)
		return nil
	}))
	return lines
}
