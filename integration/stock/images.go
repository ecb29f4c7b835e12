package stock

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/integration/lab/process"
)

// DirVariable passes a cluster's folder to the tests that run on it.
const DirVariable = "DEVLOAD_TEST_OWN_DOCKER"

// Inherited returns the cluster that [DirVariable] names, or nil. Its owner creates and removes it.
func Inherited() *Cluster {
	dir := os.Getenv(DirVariable)
	if dir == "" {
		return nil
	}
	return &Cluster{Name: filepath.Base(dir), Dir: dir, Kubeconfig: filepath.Join(dir, kubeconfigFile)}
}

// NoteImages remembers the IDs of the images whose names start with the cluster's.
// Call it after each build, because an image that has lost its name looks like one of the user's.
func (c *Cluster) NoteImages(ctx context.Context) error {
	ids, err := c.listImages(ctx, "{{.ID}}")
	if err != nil {
		return err
	}
	notes, err := os.OpenFile(c.notesFile(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = notes.WriteString(strings.Join(ids, "\n") + "\n")
	return errors.Join(err, notes.Close())
}

// RemoveImages removes the names that start with the cluster's, and then the noted images that have no name left.
// An image that also has a name of the user's therefore stays. It works even if ctx is already cancelled.
func (c *Cluster) RemoveImages(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	names, err := c.listImages(ctx, "{{.Repository}}:{{.Tag}}")
	if err != nil {
		return err
	}
	if err := removeImages(ctx, names); err != nil {
		return err
	}
	noted, err := os.ReadFile(c.notesFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	nameless, err := listImages(ctx, "dangling=true", "{{.ID}}")
	if err != nil {
		return err
	}
	isUsers := func(id string) bool { return !strings.Contains(string(noted), id) }
	return removeImages(ctx, slices.DeleteFunc(nameless, isUsers))
}

func (c *Cluster) notesFile() string { return filepath.Join(c.Dir, "images") }

// listImages relies on the hyphen, since another run's cluster may have this one's name and more digits.
func (c *Cluster) listImages(ctx context.Context, format string) ([]string, error) {
	return listImages(ctx, "reference="+c.Name+"-*", format)
}

func listImages(ctx context.Context, filter, format string) ([]string, error) {
	list := exec.CommandContext(ctx, "docker", "image", "ls", "--no-trunc", "--filter", filter, "--format", format)
	lines, err := process.Output(list)
	return strings.Fields(lines), err
}

func removeImages(ctx context.Context, images []string) error {
	if len(images) == 0 {
		return nil
	}
	return process.Run(exec.CommandContext(ctx, "docker", append([]string{"image", "rm"}, images...)...))
}
