//go:build wine

package windows

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

func TestDevRollsOutEachSave(t *testing.T) {
	p := emptyProject(t)
	p.write("Dockerfile", crlf("FROM "+lab.BaseImage, "COPY texts /texts", `CMD cat /texts/*/*; sleep 600`))
	p.write(`texts\deep\message.txt`, "first save\n")
	harness.Check(t,
		process.Run(harness.Lab.Cluster.Kubectl(t.Context(), "create", "deployment", p.name, "--image", p.image())))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		harness.Check(t, process.Run(harness.Lab.Cluster.Kubectl(ctx, "delete", "deployment", p.name, "--wait=false")))
	})

	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	harness.Check(t, err)
	defer log.Close()
	dev := p.command(t.Context(), devloadProgram, "dev")
	dev.Stdout, dev.Stderr = log, log
	harness.Check(t, dev.Start())
	t.Cleanup(func() { _ = dev.Wait() }) // The test's context has ended it.

	awaitText(t, log.Name(), "| first save")
	p.write(`texts\deep\message.txt`, "second save\n")
	awaitText(t, log.Name(), "| second save")
}

func awaitText(t *testing.T, file, text string) {
	t.Helper()
	harness.Check(t, process.Retry(t.Context(), 3*time.Minute, func() error {
		content, err := os.ReadFile(file)
		if err == nil && !strings.Contains(string(content), text) {
			return fmt.Errorf("no %q in:\n%s", text, content)
		}
		return err
	}))
}
