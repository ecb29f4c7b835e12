package noderuntime

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	reach "github.com/devload/devload/internal/driver/shell"
)

// Surroundings is what bears on a node's images, besides those themselves.
type Surroundings struct {
	SandboxImage string
	DiskUsed     int // In percent; zero if unknown.
	// Elsewhere has the names in containerd's other namespaces, which the kubelet does not see.
	Elsewhere map[string][]string
}

var percentUsed = regexp.MustCompile(` (\d+)% `)

// Surroundings leaves out what it cannot learn.
func (c *Ctr) Surroundings(ctx context.Context) Surroundings {
	ask := func(script reach.Script) []byte {
		said, _ := c.shell.Run(ctx, script)
		return said
	}
	found := Surroundings{Elsewhere: map[string][]string{}}
	settings, _ := c.settings(ctx)
	if settings.sandboxImage() == "" && settings.place.file == usualConfigFile {
		_ = toml.Unmarshal(ask(c.tools.privileged("containerd config dump")), &settings) // It has the defaults too.
	}
	found.SandboxImage = settings.sandboxImage()
	folder := "/var"
	if c.crictlWords != nil {
		folder = cmp.Or(imageFolderOf(ask(c.crictl("imagefsinfo"))), folder)
	}
	if match := percentUsed.FindSubmatch(ask(c.tools.privileged(reach.Command("df", "-P", folder)))); match != nil {
		found.DiskUsed, _ = strconv.Atoi(string(match[1]))
	}
	for namespace := range strings.FieldsSeq(string(ask(c.ctr("namespaces", "ls", "--quiet")))) {
		if namespace != Namespace {
			found.Elsewhere[namespace] = strings.Fields(string(ask(ctrScript(c.ctrWords, c.tools.Socket, namespace, "images", "ls", "--quiet"))))
		}
	}
	return found
}
