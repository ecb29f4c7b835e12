package crio

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

// Confirm implements store.Confirmer. CRI-O may have a storage root of its own, and it resolves a short name
// by its own search registries and aliases. On a node with no crictl that answers, only podman's answer is available.
func (s *Store) Confirm(ctx context.Context, image store.Wanted) error {
	crictl := s.findCrictl(ctx)
	if crictl == nil {
		return ctx.Err()
	}
	if err := s.finds(ctx, crictl, image.Name, image); err != nil {
		return fmt.Errorf("podman has the image, but CRI-O does not find %s: %w; "+
			"give CRI-O the storage root of root's podman, or use `devload load --via registry`", image.Name, err)
	}
	if image.Typed == image.Name {
		return nil
	}
	if err := s.finds(ctx, crictl, image.Typed, image); err != nil {
		return fmt.Errorf("CRI-O does not resolve the short name %s to this image: %w; "+
			"write %s in pods, and load it under that name", image.Typed, err, image.Name)
	}
	return nil
}

func (s *Store) findCrictl(ctx context.Context) machine.Program {
	if s.machine.Socket == "" {
		return nil
	}
	for _, candidate := range s.machine.Crictls() {
		crictl := machine.AtCRISocket(candidate, s.machine.Socket)
		if _, err := s.shell.Run(ctx, crictl.Script("version")); err == nil {
			return crictl
		}
	}
	return nil
}

// finds makes the same call with which the kubelet looks for a pod's image.
func (s *Store) finds(ctx context.Context, crictl machine.Program, name string, image store.Wanted) error {
	said, err := s.shell.Run(ctx, crictl.Script("inspecti", "--output", "json", "--", name))
	if err != nil {
		return shell.LastLine(err)
	}
	var answer struct{ Status struct{ ID string } }
	if err := json.Unmarshal(said, &answer); err != nil {
		return fmt.Errorf("read crictl's answer: %w", err)
	}
	if strings.TrimPrefix(answer.Status.ID, "sha256:") != image.ID.Encoded() {
		return fmt.Errorf("that is image %.12s there", answer.Status.ID)
	}
	return nil
}
