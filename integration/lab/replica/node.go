//go:build linux

package replica

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/internal/filelock"
	"github.com/devload/devload/integration/lab/internal/parts"
	"github.com/devload/devload/integration/lab/process"
)

//go:embed node
var nodeFiles embed.FS

// Runtime is what holds a node's images.
type Runtime string

// The runtimes. CRIO is podman alone, and Docker is the client of [NodeOptions.Engine].
const (
	Containerd16 Runtime = "1.6"
	Containerd17 Runtime = "1.7"
	Containerd2  Runtime = "2.4"
	CRIO         Runtime = "cri-o"
	Docker       Runtime = "docker"
)

// Snapshotter is how containerd keeps unpacked layers.
type Snapshotter string

// The snapshotters.
const (
	Overlayfs Snapshotter = "overlayfs"
	Native    Snapshotter = "native"
)

// NodeOptions choose a node.
type NodeOptions struct {
	Runtime     Runtime     // Zero means Containerd2.
	Snapshotter Snapshotter // Zero means Overlayfs.
	Engine      *lab.Engine // For the runtime Docker.
	WithoutPerl bool        // devload then drives containerd with ctr, not through a tunnel.
	// SnapshotRoot moves the overlayfs snapshotter's folder, as root_path does.
	SnapshotRoot string
	// Hostname replaces the product's, as `colima start --hostname` does.
	Hostname string
	// Architecture is one that the Node object claims instead of the machine's.
	Architecture string
}

// HasKubelet reports whether the node runs pods. If not, the lab writes its Node object.
func (o NodeOptions) HasKubelet() bool { return o.hasContainerd() && o.Architecture == "" }

func (o NodeOptions) hasContainerd() bool { return o.Runtime != CRIO && o.Runtime != Docker }

// Node is one machine of a replica.
type Node struct {
	NodeOptions
	layout

	Name      string
	Container string
	Address   string

	replica *Replica
	dir     string // The node has it as /lab.
	pid     string // Of its first process.
}

func (r *Replica) describeNode(number int, options NodeOptions) (*Node, error) {
	options.Runtime, options.Snapshotter = cmp.Or(options.Runtime, Containerd2), cmp.Or(options.Snapshotter, Overlayfs)
	if _, ok := r.lab.Parts.Replica.Containerd[string(options.Runtime)]; options.hasContainerd() && !ok {
		return nil, fmt.Errorf("the lab has no containerd %s", options.Runtime)
	}
	if (options.Runtime == Docker) != (options.Engine != nil) {
		return nil, errors.New("a node takes an engine if, and only if, its runtime is Docker")
	}
	if r.Product == Kubeadm && !options.HasKubelet() {
		return nil, errors.New("kubeadm needs a kubelet on every node")
	}
	l, err := layoutOf(r.Product, r.Name, number)
	l.node = cmp.Or(options.Hostname, l.node)
	return &Node{
		NodeOptions: options, layout: l, Name: l.node, Container: l.container,
		replica: r, dir: filepath.Join(r.dir, "node"+strconv.Itoa(number)),
	}, err
}

// loadMachineImage loads it for the lab's first replica, while the others wait.
func (r *Replica) loadMachineImage(ctx context.Context) error {
	lock, err := filelock.Wait(ctx, filepath.Dir(r.dir))
	if err != nil {
		return err
	}
	defer lock.Close()
	id, err := process.Output(r.lab.Engine.Docker(ctx, "images", "--quiet", parts.MachineImage))
	if id != "" || err != nil {
		return err
	}
	return process.Run(r.lab.Engine.Docker(ctx, "load", "--input", r.lab.Parts.Replica.MachineImage))
}

// start returns when the node's runtime is up. Its kubelet waits for the bootstrap.
func (n *Node) start(ctx context.Context) error {
	if err := n.writeFiles(); err != nil {
		return err
	}
	engine, image := n.replica.lab.Engine, parts.MachineImage
	if n.busybox {
		image = lab.BaseImage
	}
	run := engine.Docker(ctx, "run", "--detach", "--name", n.Container, "--hostname", cmp.Or(n.hostname, n.Name),
		"--privileged", "--cgroupns=private", "--tmpfs=/run", "--tmpfs=/tmp", "--volume=/var")
	run.Args = append(run.Args, labelFlags(n.containerLabels)...)
	for _, setting := range n.env {
		run.Args = append(run.Args, "--env", setting)
	}
	for target, source := range n.programs() {
		run.Args = append(run.Args, "--volume", source+":"+target+":ro")
	}
	run.Args = append(run.Args, "--volume", n.replica.Shared+":"+n.replica.Shared, image, "sh", "/lab/boot.sh")
	if err := process.Run(run); err != nil {
		return err
	}
	found, err := process.Output(engine.Docker(ctx, "inspect", "--format",
		"{{.State.Pid}} {{.NetworkSettings.Networks.bridge.IPAddress}}", n.Container))
	if err != nil {
		return err
	}
	n.pid, n.Address, _ = strings.Cut(found, " ")
	return process.Retry(ctx, time.Minute, func() error {
		_, err := os.Stat(filepath.Join("/proc", n.pid, "root/run/booted"))
		return err
	})
}

// programs returns what the node mounts, by its path there. Mounts cost no copy, unlike an image.
func (n *Node) programs() map[string]string {
	in := n.replica.lab
	from, engineSocket := in.Parts.Replica, strings.TrimPrefix(in.Engine.Host, "unix://")
	mounts := map[string]string{"/lab": n.dir, from.Root: from.Root, engineSocket: engineSocket}
	if binary := os.Getenv(lab.BinaryVariable); binary != "" {
		mounts[binary] = binary
	}
	if n.busybox { // The lab's kubelet, runc and network plugins are dynamically linked.
		mounts["/lib"], mounts["/lib64"] = filepath.Join(from.Libc, "lib"), filepath.Join(from.Libc, "lib64")
	} else {
		mounts["/usr/bin/docker"] = filepath.Join(from.Kubernetes, "docker")
	}
	if n.Engine != nil {
		mounts["/run/docker.sock"] = strings.TrimPrefix(n.Engine.Host, "unix://")
	}
	if n.hasContainerd() {
		mounts[n.crictl] = from.Crictl
		ctr := filepath.Join(from.Containerd[string(n.Runtime)], "ctr")
		mounts[n.ctr], mounts[n.ownCtr] = ctr, ctr
		mounts[n.foreignCtr] = filepath.Join(from.Containerd[string(Containerd16)], "ctr")
	}
	delete(mounts, "") // The programs that this product lacks.
	return mounts
}

// writeFiles fills /lab with the scripts and their settings.
func (n *Node) writeFiles() error {
	scripts, err := fs.Sub(nodeFiles, "node")
	if err != nil {
		return err
	}
	from, first := n.replica.lab.Parts.Replica, n == n.replica.Nodes[0]
	images := []string{from.Images["pause"]}
	for name, archive := range from.Images {
		if first && n.replica.Product == Kubeadm && name != "pause" {
			images = append(images, archive)
		}
	}
	var settings strings.Builder
	for name, value := range map[string]string{
		"product": string(n.replica.Product), "runtime": string(n.Runtime), "snapshotter": string(n.Snapshotter),
		"has_control_plane": strconv.FormatBool(first), "has_kubelet": strconv.FormatBool(n.HasKubelet()),
		"socket": n.socket, "root": n.root, "state": n.state, "config": n.config, "ca": n.ca, "pause": n.pause,
		"hosts_folder": n.hostsFolder, "snapshot_root": n.SnapshotRoot, "system": n.system, "crictl": from.Crictl,
		"without_perl":   strconv.FormatBool(n.WithoutPerl || n.withoutPerl),
		"version_suffix": n.versionSuffix, "images": strings.Join(images, " "), "password": Password,
		"containerd": from.Containerd[string(n.Runtime)], "kubernetes": from.Kubernetes, "cni": from.CNI,
		"etcd": from.Etcd, "podman": from.Podman, "keys": n.replica.sshDir(),
		"engine_group": strconv.Itoa(lab.EngineGroup), "kubelet_root": n.kubeletRoot,
	} {
		fmt.Fprintf(&settings, "%s='%s'\n", name, strings.ReplaceAll(value, "'", `'\''`))
	}
	return errors.Join(
		os.CopyFS(n.dir, scripts),
		n.write("init.sh", parts.InitLibrary),
		n.write("settings", settings.String()),
	)
}

// write adds a file to /lab, whole, since the node may be waiting for it.
func (n *Node) write(name, content string) error {
	path := filepath.Join(n.dir, name)
	return errors.Join(os.WriteFile(path+".new", []byte(content), 0o644), os.Rename(path+".new", path))
}

func labelFlags(labels map[string]string) (flags []string) {
	for name, value := range labels {
		flags = append(flags, "--label", name+"="+value)
	}
	return flags
}

// HostsFolder is where the node's containerd looks for hosts.toml files. Empty means its default.
func (n *Node) HostsFolder() string { return n.hostsFolder }
