package copier

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/containerd/containerd/v2/pkg/archive"
	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	"github.com/vbatts/tar-split/tar/asm"
	"github.com/vbatts/tar-split/tar/storage"

	"github.com/devload/devload/internal/format/layertar"
)

// classicImage is the diff IDs of an image in Docker's classic store.
//
// That store's folders are not what containerd would make of the layers: BuildKit leaves finer times in them than the
// archives have, and Docker fills in a missing folder by other rules. But Docker keeps each archive's headers, in the
// format tar-split. So the helper puts the archive together again, and has containerd's own code unpack it.
type classicImage []digest.Digest

// record is the path of one of the engine's files about a layer.
func (c classicImage) record(position int, name string) string {
	chain := identity.ChainID(c[:position+1])
	return filepath.Join(recordsPath, "layerdb", chain.Algorithm().String(), chain.Encoded(), name)
}

// describe returns the image's config, and the size of each layer's files.
func (c classicImage) describe(id digest.Digest) (config []byte, sizes []int64, _ error) {
	config, err := os.ReadFile(filepath.Join(recordsPath, "imagedb", "content", id.Algorithm().String(), id.Encoded()))
	if err != nil {
		return nil, nil, err
	}
	if digest.FromBytes(config) != id {
		return nil, nil, errors.New("the engine's record of the image does not match its ID")
	}
	for position := range c {
		text, err := os.ReadFile(c.record(position, "size"))
		if err != nil {
			return nil, nil, err
		}
		size, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil {
			return nil, nil, err
		}
		sizes = append(sizes, size)
	}
	return config, sizes, nil
}

// open streams a layer's archive.
func (c classicImage) open(position int) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() { _ = writer.CloseWithError(c.assemble(position, writer)) }()
	return reader
}

func (c classicImage) assemble(position int, to io.Writer) error {
	folder, err := os.ReadFile(c.record(position, "cache-id"))
	if err != nil {
		return err
	}
	packed, err := os.Open(c.record(position, "tar-split.json.gz"))
	if err != nil {
		return err
	}
	defer packed.Close()
	headers, err := gzip.NewReader(packed)
	if err != nil {
		return err
	}
	files := storage.NewPathFileGetter(filepath.Join(layersPath, string(folder), "diff"))
	buffered := bufio.NewWriterSize(to, 256<<10)
	if err := asm.WriteOutputTarStream(files, storage.NewJSONUnpacker(headers), buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

// unpack does what containerd does for its snapshotter overlayfs.
func (c classicImage) unpack(position int, into string, below []string) error {
	var options []archive.ApplyOpt
	if len(below) > 0 {
		options = []archive.ApplyOpt{
			archive.WithConvertWhiteout(archive.OverlayConvertWhiteout), archive.WithParents(below),
		}
	}
	layer := c.open(position)
	defer layer.Close()
	return layertar.Read(layertar.Blob{Reader: layer, DiffID: c[position]}, func(plain io.Reader) error {
		_, err := archive.Apply(context.Background(), into, plain, options...)
		return err
	})
}

func (c classicImage) list(position int) (encoded []byte, _ error) {
	layer := c.open(position)
	defer layer.Close()
	listed, err := layertar.List(layertar.Blob{Reader: layer, DiffID: c[position]})
	if err != nil {
		return nil, err
	}
	return listed.Encode()
}
