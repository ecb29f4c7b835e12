package copier

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"path"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/internal/store"
)

// Helper is a running helper container. Its methods may be called from any goroutine.
type Helper struct {
	calls *rpc.Client
	// Close ends the helper, and waits until its container is gone.
	Close func()

	note    note
	diffIDs []digest.Digest
	image   OpenReply

	ended  chan struct{} // It closes when the output has ended. Only then may stderr be read.
	stderr bytes.Buffer
}

// errEnded is the failure of a helper that has ended with no word, as one does that is killed.
var errEnded = errors.New("the helper container has ended")

func connect(container *engine.Helper, diffIDs []digest.Digest, refusal note) *Helper {
	answers, output := io.Pipe()
	h := &Helper{note: refusal, diffIDs: diffIDs, ended: make(chan struct{})}
	h.calls = rpc.NewClient(struct {
		io.ReadCloser
		io.Writer
	}{answers, container})
	go func() {
		defer close(h.ended)
		_ = container.CopyOutput(output, &h.stderr) // The calls that are under way report the end.
		_ = output.Close()
	}()
	h.Close = sync.OnceFunc(func() {
		_ = h.calls.Close()
		_ = container.Close() // An engine that does not answer removes the container when it is back.
	})
	return h
}

// call ends the helper if ctx ends first, since it must not write into folders that a node is about to remove.
func (h *Helper) call(ctx context.Context, method string, request, reply any) error {
	done := make(chan error, 1)
	go func() { done <- h.calls.Call(serviceName+"."+method, request, reply) }()
	select {
	case <-ctx.Done():
		h.Close()
		<-done
		return context.Cause(ctx)
	case err := <-done:
		answer, isAnswer := errors.AsType[rpc.ServerError](err)
		if strings.HasPrefix(string(answer), outOfReach) {
			h.note.write(err)
		}
		if err == nil || isAnswer {
			return err
		}
	}
	h.Close()
	<-h.ended
	if said, _, _ := strings.Cut(h.stderr.String(), "\n"); said != "" {
		return fmt.Errorf("the helper container says: %s", said)
	}
	return errEnded
}

// onNode is the helper's path for one of a node's paths.
func onNode(node, folder string) string { return path.Join(nodesPath, node, path.Join("/", folder)) }

// IsClassic reports whether the engine's image is in the classic store.
// Its layers are then unpacked once more for each copy, so other nodes do better to copy from the first one.
func (h *Helper) IsClassic() bool { return h.image.Config != nil }

// Classic returns the config of an image in the classic store, and the size of each layer's files.
func (h *Helper) Classic() (config []byte, sizes []int64) { return h.image.Config, h.image.Sizes }

// List lists the files of a layer in the classic store.
func (h *Helper) List(ctx context.Context, position int) (*layertar.Layer, error) {
	var encoded []byte
	if err := h.call(ctx, "List", position, &encoded); err != nil {
		return nil, err
	}
	return layertar.Decode(h.diffIDs[position], encoded)
}

// FromEngine returns the copy to a node of the engine's layer at this position.
func (h *Helper) FromEngine(position int, to string) store.Copy {
	if !h.IsClassic() {
		return h.copyOf(h.image.Folders[position], store.ChainIDs(h.diffIDs[:position+1]), to)
	}
	layer := h.copyOf("", store.ChainIDs(h.diffIDs[:position+1]), to)
	layer.Place = func(ctx context.Context, _ string, into store.Folders) error {
		request := UnpackRequest{Position: position, Into: onNode(to, into.Own)}
		for _, folder := range into.Below {
			request.Below = append(request.Below, onNode(to, folder))
		}
		return h.call(ctx, "Unpack", request, &Nothing{})
	}
	return layer
}

// Borrow returns the folders of a node's snapshot and of all below it, the top one first.
// It proves that they are the folders which the helper sees under those names.
func (h *Helper) Borrow(ctx context.Context, node string, lender store.Lender, chain digest.Digest) ([]string, error) {
	earlier, err := lender.Lend(ctx, "")
	if err != nil {
		return nil, err
	}
	if err := h.call(ctx, "Note", onNode(node, earlier.Own), &Nothing{}); err != nil {
		return nil, err
	}
	above, err := lender.Lend(ctx, chain)
	if err != nil {
		return nil, err
	}
	return above.Below, h.call(ctx, "CheckNew", onNode(node, above.Own), &Nothing{})
}

// FromNode returns the copy to a node of a folder from Borrow. That folder is the top one of these chain IDs.
func (h *Helper) FromNode(from, folder string, chains []digest.Digest, to string) store.Copy {
	return h.copyOf(onNode(from, folder), chains, to)
}

func (h *Helper) copyOf(folder string, chains []digest.Digest, to string) store.Copy {
	layer := store.Copy{Chain: chains[len(chains)-1]}
	if len(chains) > 1 {
		layer.Below = chains[len(chains)-2]
	}
	name := layer.Chain.Encoded()
	layer.Stage = func(ctx context.Context, scratch string) error {
		return h.call(ctx, "Stage", StageRequest{From: folder, Scratch: onNode(to, scratch), Name: name}, &Nothing{})
	}
	layer.Place = func(ctx context.Context, scratch string, into store.Folders) error {
		request := PlaceRequest{Scratch: onNode(to, scratch), Name: name, Into: onNode(to, into.Own)}
		return h.call(ctx, "Place", request, &Nothing{})
	}
	return layer
}
