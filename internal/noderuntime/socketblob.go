package noderuntime

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/devload/devload/internal/ociarchive"
)

// largestPiece keeps a message far below containerd's limit.
const largestPiece = 1 << 20

// writeBlob stores a blob, which containerd checks against its digest. Unlike
// containerd's client it awaits no answer to each piece, so a far node is no slower.
func (s *Socket) writeBlob(outer context.Context, api *api, blob ociarchive.Layer, labels map[string]string) error {
	ctx, cancel := context.WithCancel(outer)
	defer cancel()
	stream, err := api.content.Write(ctx)
	if err != nil {
		return err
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
	if err != nil {
		cancel()
	}
	<-w.ended
	if err = cmp.Or(err, w.outcome); status.Code(err) != codes.AlreadyExists {
		return err
	}
	if err = s.lease.keep(outer, api, blob.Digest); err == nil && len(labels) > 0 {
		_, err = api.content.Update(outer, &contentapi.UpdateRequest{Info: &contentapi.Info{Digest: blob.Digest.String(), Labels: labels}, UpdateMask: labelPaths(labels)})
	}
	return orMissing(err)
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
