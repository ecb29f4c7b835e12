// Package contract has only tests. They check devload's promises from the outside, through pkg/loaders and the
// command line, against the containerd of containerdtest and the cluster of kubetest. They need no root and no daemon.
package contract
