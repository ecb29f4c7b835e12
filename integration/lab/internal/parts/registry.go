//go:build linux

package parts

import (
	"context"
	_ "embed"
	"path/filepath"
	"slices"
)

// RegistryImage stands in for the official image of that name.
const RegistryImage = "registry:3"

var (
	//go:embed registry/entrypoint.sh
	registryEntrypoint string
	//go:embed registry/config.yml
	registryConfig string
)

// RegistryImageArchive returns the archive of [RegistryImage]. Its program is Debian's, of release 2.8.
func (c Cache) RegistryImageArchive(ctx context.Context, from Packaged) (string, error) {
	const config = "etc/distribution/config.yml"
	userland, err := busyboxFiles(ctx, from)
	if err != nil {
		return "", err
	}
	return c.imageArchive(ctx, image{
		Name: RegistryImage,
		Files: slices.Concat(userland, libcFiles(from), []file{
			{Path: "bin/registry", Mode: 0o755, From: filepath.Join(from.Debian12, "usr/bin/docker-registry")},
			{Path: "entrypoint.sh", Mode: 0o755, Text: registryEntrypoint},
			{Path: config, Mode: 0o644, Text: registryConfig},
			{Path: "var/lib/registry/", Mode: 0o755},
		}),
		Config: imageConfig{
			Env: []string{searchPath}, Entrypoint: []string{"/entrypoint.sh"}, Cmd: []string{"/" + config},
			ExposedPorts: map[string]struct{}{"5000/tcp": {}}, Volumes: map[string]struct{}{"/var/lib/registry": {}},
		},
	})
}
