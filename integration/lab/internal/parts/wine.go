//go:build linux

package parts

import (
	"context"

	"github.com/devload/devload/integration/lab/process"
)

// Wine returns the root folder of a Debian 13 with Wine. The packages are installed,
// not only unpacked, since their scripts put libraries where Wine looks for them.
func (c Cache) Wine(ctx context.Context) (string, error) {
	args := []string{"--variant=essential", "--include=wine64", string(debian13)}
	return c.ensure(ctx, "wine", args, func(work workspace) error {
		source, err := aptSource(ctx, debian13)
		if err != nil {
			return err
		}
		return process.Run(work.command(ctx, "mmdebstrap", append(args, work.out, source)...))
	})
}
