package noderuntime

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/devload/devload/internal/reach"
)

// Surroundings is what bears on a node's images, besides those themselves.
type Surroundings struct {
	SandboxImage string
	DiskUsed     int // In percent; zero if unknown.
	// Elsewhere has the names in containerd's other namespaces, which the kubelet does not see.
	Elsewhere map[string][]string
}

var (
	sandboxSetting = regexp.MustCompile(`(?m)^\s*sandbox(?:_image)?\s*=\s*["']([^"']+)["']`)
	mountpoint     = regexp.MustCompile(`"mountpoint":\s*"([^"]+)"`)
	percentUsed    = regexp.MustCompile(` (\d+)% `)
)

// Surroundings leaves out what it cannot learn.
func (c *Ctr) Surroundings(ctx context.Context) Surroundings {
	ask := func(script reach.Script) []byte {
		said, _ := c.shell.Run(ctx, script)
		return said
	}
	found := Surroundings{Elsewhere: map[string][]string{}}
	config, _ := c.configText(ctx)
	if !sandboxSetting.Match(config) && ConfigFile(c.tools.Socket) == ConfigFile("") {
		config = ask(c.tools.privileged("containerd config dump")) // It has the defaults too.
	}
	if match := sandboxSetting.FindSubmatch(config); match != nil {
		found.SandboxImage = string(match[1])
	}
	folder := "/var"
	if c.tools.Crictl != nil {
		if match := mountpoint.FindSubmatch(ask(c.crictl("imagefsinfo"))); match != nil {
			folder = string(match[1])
		}
	}
	if match := percentUsed.FindSubmatch(ask(c.tools.privileged(reach.Command("df", "-P", folder)))); match != nil {
		found.DiskUsed, _ = strconv.Atoi(string(match[1]))
	}
	for namespace := range strings.FieldsSeq(string(ask(c.tools.ctr("namespaces", "ls", "--quiet")))) {
		if namespace != Namespace {
			found.Elsewhere[namespace] = strings.Fields(string(ask(c.tools.ctrIn(namespace, "images", "ls", "--quiet"))))
		}
	}
	return found
}
