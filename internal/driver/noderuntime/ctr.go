package noderuntime

import (
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/ociarchive"
	reach "github.com/devload/devload/internal/driver/shell"
)

// Namespace is the only one of containerd's that the kubelet sees.
const Namespace = "k8s.io"

// Shell runs scripts on a node.
type Shell interface {
	Run(ctx context.Context, script reach.Script) ([]byte, error)
	Feed(ctx context.Context, script reach.Script, input func(io.Writer) error) ([]byte, error)
	Close()
}

// Ctr drives containerd with the programs that the node has anyway.
type Ctr struct {
	shell Shell
	tools Tools

	// Connect sets these.
	ctrWords    []string
	crictlWords []string // None if the node has no crictl that answers.
	snapshotter string
}

// NewCtr returns a Ctr that owns the shell. It is a Runtime once Connect has succeeded.
func NewCtr(shell Shell, tools Tools) *Ctr { return &Ctr{shell: shell, tools: tools} }

// Close ends the shell.
func (c *Ctr) Close() { c.shell.Close() }

// Command is how ctr is started on this node, short of its namespace.
func (c *Ctr) Command() string {
	return string(reach.Command(append(slices.Clone(c.ctrWords), "--address", c.tools.Socket)...))
}

func (c *Ctr) ctr(args ...string) reach.Script {
	return ctrScript(c.ctrWords, c.tools.Socket, Namespace, args...)
}

func (c *Ctr) run(ctx context.Context, step string, script reach.Script) ([]byte, error) {
	output, err := c.shell.Run(ctx, script)
	return output, failed(step, tidy(err))
}

// Survey implements Runtime.
func (c *Ctr) Survey(ctx context.Context, _ []Wanted) (Holdings, error) {
	names, err := c.criNames(ctx)
	if err != nil {
		return Holdings{}, err
	}
	table, err := c.run(ctx, "list the unpacked layers", c.ctr("snapshots", "--snapshotter", c.snapshotter, "ls"))
	if err != nil {
		return Holdings{}, err
	}
	return Holdings{Names: names, Chains: committedChains(string(table))}, nil
}

// committedChains reads the table KEY PARENT KIND. A layer that is still being unpacked is Active.
func committedChains(table string) Digests {
	chains := Digests{}
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[len(fields)-1] == "Committed" {
			chains[digest.Digest(fields[0])] = true
		}
	}
	return chains
}

// Blobs implements Runtime.
func (c *Ctr) Blobs(ctx context.Context) (Digests, error) {
	listed, err := c.run(ctx, "list the stored layers", c.ctr("content", "ls", "--quiet"))
	blobs := Digests{}
	for blob := range strings.FieldsSeq(string(listed)) {
		blobs[digest.Digest(blob)] = true
	}
	return blobs, err
}

// Import implements Runtime.
func (c *Ctr) Import(ctx context.Context, archive ociarchive.Archive) error {
	if err := c.learnVersion(ctx); err != nil {
		return err
	}
	if !withoutLabelFlag.MatchString(c.tools.Version) {
		return c.unpack(ctx, archive, "--label="+loadedLabel+"="+loadStamp())
	}
	if err := c.unpack(ctx, archive); err != nil {
		return err
	}
	return c.Stamp(ctx, ociarchive.Names(archive.Images))
}

func (c *Ctr) unpack(ctx context.Context, archive ociarchive.Archive, flags ...string) error {
	const step = "import the image"
	if slices.ContainsFunc(archive.Images, isPacked) {
		// Before 1.6.25, containerd fails on trying to unpack such an artifact.
		if err := c.feed(ctx, step, archive, append(flags, "--no-unpack")...); err != nil {
			return err
		}
		if archive = (ociarchive.Archive{Images: slices.DeleteFunc(slices.Clone(archive.Images), isPacked)}); len(archive.Images) == 0 {
			return nil
		}
	}
	return c.feed(ctx, step, archive, append(flags, "--snapshotter", c.snapshotter)...)
}

func isPacked(image ociarchive.Image) bool { return image.Packed }

// Name implements Runtime. `ctr images tag --force` would delete the name first.
func (c *Ctr) Name(ctx context.Context, images []ociarchive.Image) error {
	if err := c.feed(ctx, "name the image", ociarchive.Archive{Images: images}, "--no-unpack"); err != nil || c.crictlWords != nil {
		return err
	}
	return c.unmark(ctx, images)
}

// These match the versions of ctr whose import lacks a flag.
var (
	withoutLocalFlag = regexp.MustCompile(`(^|[\sv])1\.[0-6]\.`)
	withoutLabelFlag = regexp.MustCompile(`(^|[\sv])1\.\d+\.`)
)

func (c *Ctr) learnVersion(ctx context.Context) error {
	if c.tools.Version != "" {
		return nil
	}
	version, err := c.run(ctx, "ask for ctr's version", reach.Command(append(slices.Clone(c.ctrWords), "--version")...))
	c.tools.Version = string(version)
	return err
}

// feed imports without containerd's transfer service, which on 1.7 hides images
// from CRI and on 2.x silently leaves foreign platforms packed.
func (c *Ctr) feed(ctx context.Context, step string, archive ociarchive.Archive, flags ...string) error {
	if err := c.learnVersion(ctx); err != nil {
		return err
	}
	if !withoutLocalFlag.MatchString(c.tools.Version) {
		flags = append(flags, "--local")
	}
	// ctr stops reading at the archive's end marker, so the shell stays usable.
	script := c.ctr(slices.Concat([]string{"images", "import"}, flags, []string{"-"})...) + " >/dev/null"
	_, err := c.shell.Feed(ctx, script, archive.Write)
	return failed(step, tidy(err))
}

// Records implements Runtime.
func (c *Ctr) Records(ctx context.Context) ([]Record, error) {
	table, err := c.run(ctx, "list the stored names", c.ctr("images", "ls"))
	var records []Record
	for line := range strings.Lines(string(table)) {
		// REF TYPE DIGEST SIZE PLATFORMS LABELS
		if fields := strings.Fields(line); len(fields) > 2 && fields[0] != "REF" {
			records = append(records, Record{Name: fields[0], Target: digest.Digest(fields[2]), Labels: parseLabels(fields[len(fields)-1])})
		}
	}
	return records, err
}

// Remove implements Runtime.
func (c *Ctr) Remove(ctx context.Context, names []string) error {
	_, err := c.run(ctx, "remove names", c.ctr(append([]string{"images", "rm", "--sync", "--"}, names...)...))
	return err
}

var logPrefix = regexp.MustCompile(`^(ctr: |time="[^"]*" level=\w+ msg=|FATA\[\d+\] )`)

// tidy keeps the last line that a program printed: those before it are warnings.
func tidy(err error) error {
	exit, ok := errors.AsType[*reach.ExitError](err)
	if !ok || exit.Stderr == "" {
		return err
	}
	last := exit.Stderr[strings.LastIndexByte(exit.Stderr, '\n')+1:]
	return &reach.ExitError{Status: exit.Status, Stderr: logPrefix.ReplaceAllString(last, "")}
}
