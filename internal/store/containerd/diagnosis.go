package containerd

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
)

// Diagnosis is what bears on whether a node's images start, besides the images themselves.
type Diagnosis struct {
	SandboxImage string
	DiskUsed     int // In percent; zero if unknown.
	// OtherNamespaces has the names in the namespaces that the kubelet does not see.
	OtherNamespaces map[string][]string
	// Ctr is the command that starts ctr for this containerd, for the fixes that a user is to run.
	Ctr string
}

// Diagnose reads a node's files and runs its programs, and leaves out what it cannot learn.
func Diagnose(ctx context.Context, sh shell.Runner, on machine.Machine, options Options) Diagnosis {
	c := &Ctr{shell: sh, machine: on, program: machine.Program{"ctr"}}
	// A node that is loaded through the API need not have these programs.
	_, noCtr := c.findCtr(ctx, options)
	imageFolder, _ := c.findCrictl(ctx, options)
	found := Diagnosis{
		SandboxImage: c.sandboxImage(ctx),
		DiskUsed:     c.diskUsed(ctx, cmp.Or(imageFolder, "/var")),
		Ctr:          string(c.program.Script("--address", on.Socket)),
	}
	if noCtr == nil {
		found.OtherNamespaces = c.otherNamespaces(ctx)
	}
	return found
}

// outputOf returns what a script prints, even if it fails.
func (c *Ctr) outputOf(ctx context.Context, script shell.Script) string {
	said, _ := c.shell.Run(ctx, script)
	return string(said)
}

func (c *Ctr) sandboxImage(ctx context.Context) string {
	found, _ := c.settings(ctx)
	if found.sandboxImage() == "" && found.place.file == usualConfigFile {
		withDefaults := c.outputOf(ctx, c.machine.Privileged("containerd config dump"))
		_ = toml.Unmarshal([]byte(withDefaults), &found) // A failure leaves the image unknown.
	}
	return found.sandboxImage()
}

var percentUsed = regexp.MustCompile(` (\d+)% `)

func (c *Ctr) diskUsed(ctx context.Context, folder string) int {
	table := c.outputOf(ctx, c.machine.Privileged(shell.Command("df", "-P", folder)))
	match := percentUsed.FindStringSubmatch(table)
	if match == nil {
		return 0
	}
	percent, _ := strconv.Atoi(match[1])
	return percent
}

func (c *Ctr) otherNamespaces(ctx context.Context) map[string][]string {
	names := map[string][]string{}
	for namespace := range strings.FieldsSeq(c.outputOf(ctx, c.script("namespaces", "ls", "--quiet"))) {
		if namespace == Namespace {
			continue
		}
		listing := inNamespace(c.program, c.machine.Socket, namespace).Script("images", "ls", "--quiet")
		names[namespace] = strings.Fields(c.outputOf(ctx, listing))
	}
	return names
}
