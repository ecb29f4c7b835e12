package main

import (
	"context"
	"errors"
	"os/exec"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/stock"
)

const threeNodes = `kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes: [{role: control-plane}, {role: worker}, {role: worker}]
`

// onDocker runs the tour in the user's own engine. Without a nodeImage, kind pulls its default.
func (d demo) onDocker(ctx context.Context, nodeImage string) (err error) {
	target, err := stock.Prepare(ctx, "devload-demo-")
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, target.Remove(ctx), removeDemoImage(context.WithoutCancel(ctx)))
	}()

	d.say("Starting the throwaway kind cluster %s in your Docker.", target.Name)
	err = d.compileWhile(ctx, func(ctx context.Context) error { return target.Create(ctx, threeNodes, nodeImage) })
	if err != nil {
		return err
	}
	return d.tour(ctx, cluster{name: target.Name, kubeconfig: target.Kubeconfig}, target.Dir)
}

func removeDemoImage(ctx context.Context) error {
	// With --force, it is no error that the tour ended before its first build.
	return process.Run(exec.CommandContext(ctx, "docker", "image", "rm", "--force", demoImage))
}
