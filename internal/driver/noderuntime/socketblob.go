package noderuntime

import (
	"context"
	"crypto/rand"
	"errors"
	"io"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/devload/devload/internal/driver/ociarchive"
)

// largestPiece bounds the copy of a layer's bytes that each node has under way.
const largestPiece = 128 << 10

// exactCodec allocates what a piece needs. gRPC's own would round it up to a mebibyte, for each node.
type exactCodec struct{ encoding.CodecV2 }

func (c exactCodec) Marshal(message any) (mem.BufferSlice, error) {
	request, ok := message.(*contentapi.WriteContentRequest)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	data, err := proto.Marshal(request)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

// writeBlob sends a blob, which containerd checks against its digest, and returns what waits until it is stored.
// Unlike containerd's client it awaits no answer to each piece, so a far node is no slower. Ending ctx ends the upload.
func (s *Socket) writeBlob(ctx context.Context, api *api, blob ociarchive.Layer, labels map[string]string) (stored func() error, _ error) {
	stream, err := api.content.Write(ctx, grpc.ForceCodecV2(exactCodec{encoding.GetCodecV2(protocodec.Name)}))
	if err != nil {
		return nil, err
	}
	// A name of its own for each upload, or loads of one layer would lock each other out.
	w := &blobWriter{stream: stream, ended: make(chan struct{}), next: &contentapi.WriteContentRequest{
		Ref: "devload-" + rand.Text(), Total: blob.Size, Expected: blob.Digest.String(),
	}}
	go w.awaitCommit()
	if err = blob.Copy(w); err == nil {
		w.next.Action, w.next.Total, w.next.Expected, w.next.Labels = contentapi.WriteAction_COMMIT, blob.Size, blob.Digest.String(), labels
		err = w.send()
	}
	return func() error {
		if <-w.ended; status.Code(w.outcome) != codes.AlreadyExists {
			return w.outcome
		}
		err := s.lease.keep(ctx, api, blob.Digest)
		if err == nil && len(labels) > 0 {
			_, err = api.content.Update(ctx, &contentapi.UpdateRequest{Info: &contentapi.Info{Digest: blob.Digest.String(), Labels: labels}, UpdateMask: labelPaths(labels)})
		}
		return orMissing(err)
	}, err
}

type blobWriter struct {
	stream  contentapi.Content_WriteClient
	next    *contentapi.WriteContentRequest
	ended   chan struct{}
	outcome error // Set before ended closes.
}

func (w *blobWriter) awaitCommit() {
	defer close(w.ended)
	for {
		answer, err := w.stream.Recv()
		if errors.Is(err, io.EOF) {
			err = errors.New("containerd ended an upload without storing it")
		}
		if w.outcome = err; err != nil || answer.GetAction() == contentapi.WriteAction_COMMIT {
			return
		}
	}
}

func (w *blobWriter) Write(p []byte) (written int, _ error) {
	for written < len(p) {
		piece := p[written:min(written+largestPiece, len(p))]
		w.next.Action, w.next.Data = contentapi.WriteAction_WRITE, piece
		if err := w.send(); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

// send drops what a node turns out to have already, since other nodes share the reading of it.
func (w *blobWriter) send() error {
	request := w.next
	w.next = &contentapi.WriteContentRequest{Offset: request.GetOffset() + int64(len(request.GetData()))}
	if err := w.stream.Send(request); !errors.Is(err, io.EOF) {
		return err
	}
	if <-w.ended; status.Code(w.outcome) == codes.AlreadyExists {
		return nil
	}
	return w.outcome
}
