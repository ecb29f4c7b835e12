//go:build unix

package patchbuild

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/clients"
)

// project is a context, an engine, and a stand-in for BuildKit that knows COPY and RUN.
type project struct {
	t       *testing.T
	engine  *fakeEngine
	local   engine.Local
	build   engine.Build
	options Options

	instructions []string // The instructions after FROM.
	ranOutput    string   // What each RUN writes.
	printed      string   // What the builder prints.
	meanwhile    string   // The edits that are made while the builder runs.
}

// newProject takes the instructions after FROM, with "; " between them.
func newProject(t *testing.T, instructions string) *project {
	t.Helper()
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "TMPDIR", "DOCKER_CONFIG"} {
		t.Setenv(variable, t.TempDir())
	}
	p := &project{t: t, engine: startFakeEngine(t), instructions: strings.Split(instructions, "; ")}
	shared := clients.New(clients.Target{})
	t.Cleanup(shared.Close)
	p.options.Sources.Clients, p.options.Sources.Offline = shared, true
	var err error
	p.local, err = shared.ImageEngine(t.Context())
	p.must(err)
	p.build = engine.Build{
		Name: imageName, Context: t.TempDir(), Dockerfile: filepath.Join(t.TempDir(), "Dockerfile"), Log: io.Discard,
	}
	p.must(os.WriteFile(p.build.Dockerfile, []byte("FROM base\n"+strings.Join(p.instructions, "\n")), 0o644))
	p.edit("src/a=1 src/sub/b=1 other=1")
	return p
}

func (p *project) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// edit takes words such as name=content, name/ for a folder, -name, name:MODE, name->target and name+target for
// a hard link.
func (p *project) edit(words string) {
	p.t.Helper()
	for word := range strings.FieldsSeq(words) {
		name, isRemoved := strings.CutPrefix(word, "-")
		var rest string
		if at := strings.IndexAny(name, "=:-+"); at >= 0 {
			name, rest = name[:at], name[at:]
		}
		file := filepath.Join(p.build.Context, name)
		p.must(os.MkdirAll(filepath.Dir(file), 0o755))
		switch {
		case isRemoved:
			p.must(os.RemoveAll(file))
		case rest == "":
			p.must(cmp.Or(os.Mkdir(file, 0o755), os.Chmod(file, 0o755)))
		case rest[0] == '=':
			p.must(cmp.Or(os.WriteFile(file, []byte(rest[1:]), 0o644), os.Chmod(file, 0o644)))
		case rest[0] == ':':
			var mode fs.FileMode
			_, err := fmt.Sscanf(rest, ":%o", &mode)
			p.must(cmp.Or(err, os.Chmod(file, mode)))
		case rest[0] == '+':
			p.must(os.Link(filepath.Join(p.build.Context, rest[1:]), file))
		default:
			p.must(os.Symlink(rest[2:], file))
		}
	}
}

func (p *project) start() *Job {
	steps := New(p.t.Context(), p.local, p.build, p.options)
	p.t.Cleanup(steps.Close)
	return steps
}

// buildWhole returns the engine's ID of the image.
func (p *project) buildWhole() digest.Digest {
	p.t.Helper()
	id, _, err := p.start().Whole(p.t.Context(), p.runBuilder)
	p.must(err)
	return id
}

// outcome describes the patch layer that a build would get, or says why it would be a whole one.
func (p *project) outcome() string {
	patch, err := p.start().Plan(p.t.Context())
	if err != nil {
		return "refused: " + err.Error()
	}
	return describeLayer(patch.layer)
}

var baseFiles = []*tar.Header{
	{Name: "etc/", Typeflag: tar.TypeDir, Mode: 0o755},
	{Name: "etc/motd", Mode: 0o644},
	{Name: "srv/", Typeflag: tar.TypeDir, Mode: 0o2750, Uid: 7, Gid: 8},
	{Name: "marked/", Typeflag: tar.TypeDir, Mode: 0o755, PAXRecords: map[string]string{"SCHILY.xattr.user.a": "1"}},
}

func (p *project) runBuilder(log io.Writer, _ string) (digest.Digest, error) {
	fmt.Fprintln(log, p.printed)
	p.edit(p.meanwhile)
	layers := [][]byte{p.pack(baseFiles)}
	config := ocispec.Image{Platform: ocispec.Platform{OS: "linux", Architecture: "amd64"}}
	config.History = []ocispec.History{{CreatedBy: "the base"}}
	for _, line := range p.instructions {
		headers := []*tar.Header{{Name: "ran" + p.ranOutput}}
		if strings.HasPrefix(line, "COPY") {
			headers = p.copied(strings.Fields(line))
		}
		layers = append(layers, p.pack(headers))
		entry := ocispec.History{CreatedBy: line + " # buildkit", Comment: fromDockerfile}
		config.History = append(config.History, entry)
	}
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digest.FromBytes(layer))
	}
	return p.engine.add(imagetest.JSON(config), layers...), nil
}

// copied returns the layer of a COPY of one file or folder. Any --chown means the owner 1000 and the group 50.
func (p *project) copied(words []string) (headers []*tar.Header) {
	source, dest := filepath.Join(p.build.Context, words[len(words)-2]), words[len(words)-1]
	p.must(filepath.Walk(source, func(file string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		header, err := tar.FileInfoHeader(info, "")
		if err != nil {
			return err
		}
		header.Name, header.Uid, header.Gid = path.Join(dest, strings.TrimPrefix(file, source))[1:], 0, 0
		if strings.HasPrefix(words[1], "--chown") {
			header.Uid, header.Gid = 1000, 50
		}
		if info.IsDir() {
			header.Mode = 0o755
		} else if file == source && strings.HasSuffix(dest, "/") {
			headers = append(headers, folderInBase(header.Name))
			header.Name += "/" + info.Name()
		}
		if info.IsDir() && file == source {
			header = folderInBase(header.Name)
		}
		headers = append(headers, header)
		return nil
	}))
	return headers
}

// folderInBase is how a COPY lists its destination, which keeps its owner and mode if it exists.
func folderInBase(name string) *tar.Header {
	for _, each := range baseFiles {
		if each.Name == name+"/" {
			return each
		}
	}
	return &tar.Header{Name: name + "/", Typeflag: tar.TypeDir, Mode: 0o755}
}

// pack fills each file with zeros, since a patch build never reads the content of a layer.
func (p *project) pack(headers []*tar.Header) []byte {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, header := range headers {
		p.must(archive.WriteHeader(header))
		_, err := archive.Write(make([]byte, header.Size))
		p.must(err)
	}
	p.must(archive.Close())
	return layer.Bytes()
}
