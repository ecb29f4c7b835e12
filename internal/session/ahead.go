package session

import (
	"context"
	"errors"
	"slices"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

// sendBaseAhead has the nodes get the base of a Dockerfile's image while that image is being built.
func (b *batch) sendBaseAhead(ctx context.Context, own Member) {
	plain, _ := spec.Unwrap(own.Builder)
	builder, hasDockerfile := plain.(*build.Dockerfile)
	name, err := image.ParseName(own.Name)
	if !hasDockerfile || err != nil || !b.request.Load || own.OnlyNeeded {
		return
	}
	b.session.loader.SendBaseAhead(ctx, name, func(ctx context.Context) (*image.Set, error) {
		base, err := image.ParseName(builder.Read(b.request.Args).Base())
		if err != nil {
			return nil, err
		}
		isBase := func(other Member) bool {
			alias, _ := image.ParseName(other.Alias)
			return alias == base
		}
		if slices.ContainsFunc(b.members, isBase) {
			return nil, errors.New("the base is being built too")
		}
		return image.Open(ctx, b.session.imageOptions(), image.InEngine(string(base)))
	})
}
