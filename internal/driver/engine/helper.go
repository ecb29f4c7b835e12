package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"
)

// HelperOptions describe a container with no network, which runs one program as root until its input ends.
type HelperOptions struct {
	Image        string
	Program      string
	Labels       map[string]string
	Capabilities []string // It has no others.

	// Each of these maps a path in the container to what is mounted there.
	Volumes map[string]string
	Binds   map[string]string // They are read-only.
	// MountedImage is mounted at ImagePath, which keeps the engine from removing its layers. See CanMountImages.
	MountedImage, ImagePath string

	// Files, if it is set, is a tar archive that is unpacked into the container before it starts.
	Files io.Reader
}

// Helper is a running helper container. Writes go to its program's standard input.
type Helper struct {
	Exec
	engine *Engine
	id     string
}

const (
	// endTimeout is how long a helper may take to end, before it is killed.
	endTimeout = 5 * time.Second
	// flushTimeout allows for a slow disk. To unmount a container, the kernel first writes out all that it has written.
	flushTimeout = time.Minute
)

// CanMountImages reports whether the engine is Docker 28 or later.
func (e *Engine) CanMountImages() bool {
	return versions.GreaterThanOrEqualTo(e.api.ClientVersion(), "1.48")
}

// StartHelper starts a container that the engine removes as soon as it ends, even if this process has been killed.
func (e *Engine) StartHelper(ctx context.Context, options HelperOptions) (*Helper, error) {
	// A request that is given up may still leave a container, so it gets a moment to finish after an interrupt.
	creating, done := e.supervised(context.WithoutCancel(ctx))
	defer done()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(endTimeout, done) })()
	created, err := e.api.ContainerCreate(creating, options.request())
	if err != nil {
		return nil, e.failure("create a helper container", err)
	}
	helper := &Helper{engine: e, id: created.ID}
	if err := helper.start(ctx, options.Files); err != nil {
		_ = e.RemoveContainer(creating, created.ID) // After a failed start, the engine removes it by itself.
		return nil, e.failure("start a helper container", cmp.Or(context.Cause(ctx), err))
	}
	return helper, nil
}

func (o HelperOptions) request() client.ContainerCreateOptions {
	var mounts []mount.Mount
	for at, source := range o.Binds {
		// Without NonRecursive, the helper would keep other containers' file systems busy.
		mounts = append(mounts, mount.Mount{
			Type: mount.TypeBind, Source: source, Target: at, ReadOnly: true,
			BindOptions: &mount.BindOptions{NonRecursive: true},
		})
	}
	for at, name := range o.Volumes {
		mounts = append(mounts, mount.Mount{
			Type: mount.TypeVolume, Source: name, Target: at, VolumeOptions: &mount.VolumeOptions{NoCopy: true},
		})
	}
	// The image comes last, since Docker never releases its layers if a later mount is refused.
	if o.MountedImage != "" {
		mounts = append(mounts, mount.Mount{Type: mount.TypeImage, Source: o.MountedImage, Target: o.ImagePath})
	}
	return client.ContainerCreateOptions{
		Name: "devload-helper-" + strings.ToLower(rand.Text()[:12]),
		Config: &container.Config{
			Image: o.Image, Entrypoint: []string{o.Program}, User: "0:0", WorkingDir: "/", Labels: o.Labels,
			OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
			NetworkDisabled: true, Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		},
		HostConfig: &container.HostConfig{
			AutoRemove: true, NetworkMode: "none", Init: new(false), Mounts: mounts,
			CapDrop: []string{"ALL"}, CapAdd: o.Capabilities, LogConfig: container.LogConfig{Type: "none"},
		},
	}
}

func (h *Helper) start(ctx context.Context, files io.Reader) error {
	ctx, done := h.engine.supervised(ctx)
	defer done()
	api := h.engine.api
	if files != nil {
		upload := client.CopyToContainerOptions{DestinationPath: "/", Content: files}
		if _, err := api.CopyToContainer(ctx, h.id, upload); err != nil {
			return err
		}
	}
	streams := client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true}
	attached, err := api.ContainerAttach(ctx, h.id, streams)
	if err != nil {
		return err
	}
	h.attached = attached.HijackedResponse
	if _, err := api.ContainerStart(ctx, h.id, client.ContainerStartOptions{}); err != nil {
		h.attached.Close()
		return err
	}
	return nil
}

// Close ends the program's input, and waits until the container is gone. Its volumes and image are then free again.
func (h *Helper) Close() error {
	h.attached.Close()
	if h.awaitRemoval(endTimeout) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), endTimeout)
	defer cancel()
	err := h.engine.RemoveContainer(ctx, h.id)
	if err == nil || h.engine.Ping(context.Background()) != nil {
		return err
	}
	return h.awaitRemoval(flushTimeout)
}

func (h *Helper) awaitRemoval(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	wait := client.ContainerWaitOptions{Condition: container.WaitConditionRemoved}
	removal := h.engine.api.ContainerWait(ctx, h.id, wait)
	select {
	case <-removal.Result:
		return nil
	case err := <-removal.Error:
		if errdefs.IsNotFound(err) {
			return nil
		}
		return err
	}
}
