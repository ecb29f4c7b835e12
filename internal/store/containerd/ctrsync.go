package containerd

import (
	"context"
	"encoding/json"
)

// WriteInto implements store.FileWriter.
func (c *Ctr) WriteInto(ctx context.Context, container string, layer []byte) error {
	_, err := c.sync.admit(container, func() (record containerRecord, _ error) {
		printed, err := c.run(ctx, syncStep, c.script("containers", "info", container))
		if err != nil {
			return record, err
		}
		err = json.Unmarshal([]byte(printed), &record)
		return record, err
	})
	if err != nil {
		return err
	}
	return c.sync.writeAsRoot(ctx, c.shell, c.machine, container, layer)
}
