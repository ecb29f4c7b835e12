package containerd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

// labelledBlob is a blob with the labels by which it keeps its children from the garbage collector.
type labelledBlob struct {
	ociarchive.Layer
	labels labels
}

// documentsOf returns an image's manifest and config, labelled so that a name keeps all that the image needs.
func documentsOf(image parsedImage, snapshotter string) []labelledBlob {
	manifest := labelledBlob{blobOf(image.Manifest), labels{}}
	config := labelledBlob{blobOf(image.Config), labels{}}
	manifest.labels[contentReference+"config"] = config.Digest.String()
	for position, layer := range image.layers {
		manifest.labels[fmt.Sprint(contentReference, "l.", position)] = layer.Digest.String()
	}
	if len(image.snapshots) > 0 {
		config.labels[snapshotReference+snapshotter] = image.snapshots[len(image.snapshots)-1].String()
	}
	return []labelledBlob{manifest, config}
}

func blobOf(data []byte) ociarchive.Layer {
	write := func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	}
	return ociarchive.Layer{Digest: digest.FromBytes(data), Size: int64(len(data)), Copy: write}
}

// blobsOf returns all that a batch sends, in the order of sending.
func blobsOf(batch store.Batch, images []parsedImage, snapshotter string) []labelledBlob {
	var blobs []labelledBlob
	for _, delta := range batch.Deltas {
		blobs = append(blobs, labelledBlob{Layer: delta.Blob})
	}
	for _, image := range images {
		blobs = append(blobs, documentsOf(image, snapshotter)...)
	}
	for _, layer := range batch.Layers {
		blobs = append(blobs, labelledBlob{Layer: layer})
	}
	return blobs
}

// writeBlobs sends the blobs in order, but does not wait for the node to sync each to its disk.
func (t *transaction) writeBlobs(ctx context.Context, c *connection, blobs []labelledBlob, expected arrivals) error {
	storing, ctx := errgroup.WithContext(ctx)
	storing.SetLimit(callsAtOnce)
	for _, blob := range blobs {
		upload, err := c.sendBlob(ctx, blob)
		if err != nil {
			// The group reports the first failure, which may be an earlier blob's that has cancelled this one.
			storing.Go(func() error { return err })
			break
		}
		storing.Go(func() error {
			if err := t.awaitStored(ctx, c, upload, blob); err != nil {
				return err
			}
			expected.noteStored(blob.Digest)
			return nil
		})
	}
	return storing.Wait()
}

// awaitStored also leases and labels a blob that the node turned out to have already.
func (t *transaction) awaitStored(ctx context.Context, c *connection, sent *upload, blob labelledBlob) error {
	err := sent.wait()
	if status.Code(err) != codes.AlreadyExists {
		return err
	}
	err = c.addToLease(ctx, t.lease, blob.Digest)
	if err == nil && len(blob.labels) > 0 {
		info := &contentapi.Info{Digest: blob.Digest.String(), Labels: blob.labels}
		_, err = c.content.Update(ctx, &contentapi.UpdateRequest{Info: info, UpdateMask: labelMask(blob.labels)})
	}
	return notFoundAsMissing(err)
}

// sendBlob sends a blob, which containerd checks against its digest. Ending ctx ends the upload.
// Unlike containerd's client it awaits no answer to each piece, so a far node is no slower than a near one.
func (c *connection) sendBlob(ctx context.Context, blob labelledBlob) (*upload, error) {
	codec := exactCodec{encoding.GetCodecV2(protocodec.Name)}
	stream, err := c.content.Write(ctx, grpc.ForceCodecV2(codec))
	if err != nil {
		return nil, err
	}
	// Each upload has a reference of its own, or loads of one layer would lock each other out.
	first := &contentapi.WriteContentRequest{
		Ref: "devload-" + rand.Text(), Total: blob.Size, Expected: blob.Digest.String(),
	}
	u := &upload{stream: stream, next: first, ended: make(chan struct{})}
	go u.receiveAnswers()
	if err := blob.Copy(u); err != nil {
		return nil, err
	}
	u.next.Action = contentapi.WriteAction_COMMIT
	u.next.Total = blob.Size
	u.next.Expected = blob.Digest.String()
	u.next.Labels = blob.labels
	return u, u.sendNext()
}

// upload is one blob on its way into the content store.
type upload struct {
	stream  contentapi.Content_WriteClient
	next    *contentapi.WriteContentRequest
	ended   chan struct{}
	outcome error // Set before ended closes.
}

func (u *upload) receiveAnswers() {
	defer close(u.ended)
	for {
		answer, err := u.stream.Recv()
		if errors.Is(err, io.EOF) {
			err = errors.New("containerd ended an upload without storing it")
		}
		if err != nil || answer.GetAction() == contentapi.WriteAction_COMMIT {
			u.outcome = err
			return
		}
	}
}

// wait returns once containerd has stored or refused the blob.
func (u *upload) wait() error {
	<-u.ended
	return u.outcome
}

// largestPiece bounds the copy of a layer's bytes that each node has under way.
const largestPiece = 128 << 10

func (u *upload) Write(p []byte) (written int, _ error) {
	for written < len(p) {
		piece := p[written:min(written+largestPiece, len(p))]
		u.next.Action = contentapi.WriteAction_WRITE
		u.next.Data = piece
		if err := u.sendNext(); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

// sendNext drops what the node turns out to have already. The reading must go on, since other nodes share it.
func (u *upload) sendNext() error {
	request := u.next
	u.next = &contentapi.WriteContentRequest{Offset: request.GetOffset() + int64(len(request.GetData()))}
	if err := u.stream.Send(request); !errors.Is(err, io.EOF) {
		return err
	}
	err := u.wait()
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return err
}

// exactCodec allocates what a piece needs. gRPC's own codec would round it up to a mebibyte, for each node.
type exactCodec struct{ encoding.CodecV2 }

func (c exactCodec) Marshal(message any) (mem.BufferSlice, error) {
	request, isPiece := message.(*contentapi.WriteContentRequest)
	if !isPiece {
		return c.CodecV2.Marshal(message)
	}
	data, err := proto.Marshal(request)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}
