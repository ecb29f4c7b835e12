//go:build linux

package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
)

// replicaCommand is the first argument with which this program runs itself inside the lab.
const replicaCommand = "with-replica"

// withReplica wraps a command in the life of a replica, if one is asked for.
func withReplica(spec, user string, command []string) ([]string, error) {
	if spec == "" {
		return command, nil
	}
	self, err := os.Executable()
	return append([]string{self, replicaCommand, spec, user}, command...), err
}

func runWithReplica(ctx context.Context, spec string, user replica.User, command []string, progress *log.Logger) error {
	current, err := lab.Current()
	if err != nil {
		return err
	}
	began := time.Now()
	cluster, err := replica.Start(ctx, current, parseReplica(spec))
	if err != nil {
		return err
	}
	progress.Printf("%s is ready in %s", spec, time.Since(began).Round(time.Second))
	cmd := exec.CommandContext(ctx, "env", append([]string{"--"}, command...)...) // env searches the replica's PATH.
	cmd.Env = append(os.Environ(), cluster.Environment()...)
	if user != "" {
		cmd = cluster.Nodes[0].Adopt(user, cmd)
		cmd.SysProcAttr.Setsid = false // A shell keeps the terminal.
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), cluster.Delete(ctx))
}

// parseReplica reads PRODUCT[,RUNTIME[/SNAPSHOTTER]...].
func parseReplica(spec string) replica.Options {
	words := strings.Split(spec, ",")
	options := replica.Options{Product: replica.Product(words[0])}
	for _, node := range words[1:] {
		runtime, snapshotter, _ := strings.Cut(node, "/")
		options.Nodes = append(options.Nodes, replica.NodeOptions{
			Runtime:     replica.Runtime(runtime),
			Snapshotter: replica.Snapshotter(snapshotter),
		})
	}
	return options
}
