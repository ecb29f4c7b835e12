//go:build linux

// Package lab is a real Docker engine and a real kind cluster, made from
// packages, in namespaces with no route out. docs/testing.md describes it.
//
// Outside the lab, [Host] starts, enters and removes one. Inside, [Current]
// describes it and adds engines and clusters. Tests are compiled outside and run inside, as root.
// Package replica adds clusters of other products, package krustlet a krustlet node,
// and package projects real projects with their toolchains.
//
// The flavour current has Docker 29, kind 0.33 and containerd 2.4, compiled once from Go modules. It serves the tests
// and the benchmark. The flavour prebuilt has Docker 26.1, kind 0.31 and containerd 1.7 from packages, for the demo.
//
// A lab differs from a user's machine:
//   - Nothing can be pulled. [BaseImage] is Debian's static busybox, and [RegistryImage] is Debian's registry 2.8.
//   - The node image is not kind's own: a shell script does the work of systemd.
//   - Clusters have no DNS and no volumes. kube-proxy runs beside the kubelet, and not in a pod.
//   - A pod's address follows from its node's, and not from the Node's podCIDR.
package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/integration/lab/internal/parts"
)

// Images that the lab provides.
const (
	// BaseImage is in every engine: static busybox with its applets in /bin.
	BaseImage = parts.BaseImage
	// NodeImage is in the main engine.
	NodeImage = parts.NodeImage
	// RegistryImage is in the main engine: Debian's registry, set up as the official image is.
	RegistryImage = parts.RegistryImage
)

// BinaryVariable names the devload under test. `lab run -devload` sets it.
const BinaryVariable = "DEVLOAD_BIN"

// Paths inside the lab, where /run is private.
const (
	runDir          = "/run/lab"
	programsDir     = runDir + "/bin"
	dockerConfigDir = runDir + "/docker-config"
	mainKubeconfig  = runDir + "/kubeconfig"
	mainDockerHost  = "unix://" + runDir + "/docker.sock"
)

const (
	dirVariable     = "DEVLOAD_LAB" // Set inside a lab, to its data folder.
	descriptionFile = "lab.json"
)

// ErrOutside means that this process does not run in a lab.
var ErrOutside = errors.New("not inside a lab; use `make test`, or start this through `bin/lab run`")

// Lab describes a running lab.
type Lab struct {
	Flavour Flavour
	Cluster Cluster // The three-node cluster "lab", which KUBECONFIG names.
	Engine  Engine  // The engine that hosts it, which DOCKER_HOST names.
	Dir     string  // A folder on disk that is removed with the lab.
	Cgroup  string  // The parent of every container's cgroup.
	Parts   Parts
}

// Current returns the lab that this process runs in, or [ErrOutside].
func Current() (*Lab, error) {
	dir := os.Getenv(dirVariable)
	if dir == "" {
		return nil, ErrOutside
	}
	return readDescription(dir)
}

func readDescription(dir string) (*Lab, error) {
	description, err := os.ReadFile(filepath.Join(dir, descriptionFile))
	if err != nil {
		return nil, fmt.Errorf("read the lab's description: %w", err)
	}
	var lab Lab
	if err := json.Unmarshal(description, &lab); err != nil {
		return nil, fmt.Errorf("read the lab's description: %w", err)
	}
	return &lab, nil
}

func (l *Lab) writeDescription() error {
	description, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(l.Dir, descriptionFile), description, 0o644)
}

// environment is this process's, less all that could lead a program to the
// user's own engine, cluster or proxy.
func (l *Lab) environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(setting), "=")
		family, _, _ := strings.Cut(name, "_")
		return strings.HasSuffix(name, "_PROXY") ||
			slices.Contains([]string{"DOCKER", "BUILDX", "BUILDKIT", "CONTAINERD", "KIND", "KUBERNETES"}, family)
	})
	return append(env,
		dirVariable+"="+l.Dir,
		"PATH="+programsDir+":"+os.Getenv("PATH"),
		"DOCKER_HOST="+l.Engine.Host,
		"DOCKER_CONFIG="+dockerConfigDir,
		"KUBECONFIG="+l.Cluster.Kubeconfig,
		"KUBECACHEDIR="+runDir+"/kubectl-cache",
	)
}
