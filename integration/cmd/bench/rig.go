//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// rig is the lab with the workload built in it.
type rig struct {
	lab       *lab.Lab
	user      lab.User
	devload   string
	workload  *workload
	ownImages []string // What the nodes had at the start.
	log       *log.Logger

	containers []string         // Of the nodes that the current case loads.
	kubeadm    *replica.Replica // Their cluster, if it is not the lab's.
}

func newRig(ctx context.Context, progress *log.Logger) (*rig, error) {
	current, err := lab.Current()
	if err != nil {
		return nil, err
	}
	r := &rig{lab: current, devload: os.Getenv(lab.BinaryVariable), log: progress, containers: current.Cluster.Nodes}
	if r.devload == "" {
		return nil, fmt.Errorf("%s is not set; use `make bench`", lab.BinaryVariable)
	}
	if r.user, err = current.NewUser(); err != nil {
		return nil, err
	}
	if r.ownImages, err = r.listImages(ctx); err != nil {
		return nil, err
	}
	progress.Print("building the reference workload")
	if r.workload, err = newWorkload(ctx, current); err != nil {
		return nil, fmt.Errorf("build the reference workload: %w", err)
	}
	return r, nil
}

// describe says what the figures were taken on.
func (r *rig) describe(ctx context.Context) (string, error) {
	kind, err := process.Output(exec.CommandContext(ctx, "kind", "version", "--quiet"))
	return fmt.Sprintf("Docker %s (containerd image store), kind %s, %d nodes, %d cores.",
		r.lab.Parts.MainEngine, kind, len(r.lab.Cluster.Nodes), runtime.NumCPU()), err
}

// side is a contender in one case.
type side struct {
	contender

	id      string // Of its newest image, as CRI must report it; for a Go program, what that prints.
	samples []sample
}

func (r *rig) measure(ctx context.Context, c benchCase, rounds int) (measured row, err error) {
	if c.kubeadmNodes == 0 {
		return r.compare(ctx, c, rounds)
	}
	r.log.Printf("%s: starting a kubeadm cluster", c.name)
	restore, err := r.useKubeadm(ctx, c.kubeadmNodes)
	if err != nil {
		return row{}, err
	}
	measured, err = r.compare(ctx, c, rounds)
	measured.situation += fmt.Sprintf(" (%d-node kubeadm)", c.kubeadmNodes)
	return measured, errors.Join(err, restore())
}

func (r *rig) compare(ctx context.Context, c benchCase, rounds int) (row, error) {
	sides := []*side{{contender: c.devload}, {contender: c.peer}}
	for _, s := range sides {
		if s.setUp != nil {
			tearDown, err := s.setUp(r, ctx)
			if err != nil {
				return row{}, err
			}
			defer tearDown()
		}
		r.log.Printf("%s: warming up %s", c.name, s.title)
		if _, err := r.runOnce(ctx, s, topLayerChanged); err != nil {
			return row{}, err
		}
	}
	for round := range rounds {
		for turn := range sides {
			s := sides[(round+turn)%len(sides)] // They take turns to go first.
			taken, err := r.runOnce(ctx, s, c.situation)
			if err != nil {
				return row{}, err
			}
			r.log.Printf("%s: round %d: %s took %.2f s", c.name, round+1, s.title, taken.elapsed.Seconds())
			s.samples = append(s.samples, taken)
		}
	}
	return row{
		name: c.name, situation: c.situation.title, peerTitle: c.peer.title,
		devload: sides[0].samples, peer: sides[1].samples,
	}, nil
}

// runOnce arranges the situation, times one load, and checks what it did.
func (r *rig) runOnce(ctx context.Context, s *side, before situation) (taken sample, err error) {
	if s.editsGo {
		s.id, err = r.editGo()
	} else if before.rebuild {
		s.id, err = r.workload.build(ctx, s.image)
	}
	if err != nil {
		return sample{}, err
	}
	if before.emptyNodes {
		if err := r.emptyNodes(ctx); err != nil {
			return sample{}, err
		}
	}
	syscall.Sync() // Or this run would pay for writing out what the last one left in memory.
	began := time.Now()
	if taken.peakMemory, err = s.load(r, ctx, s.image); err != nil {
		return sample{}, err
	}
	taken.elapsed = time.Since(began)
	if err := r.checkNodes(ctx, s); err != nil {
		return sample{}, fmt.Errorf("%s succeeded but did not load: %w", s.title, err)
	}
	return taken, nil
}

// runAsUser runs cmd without root, and returns its peak resident memory in bytes.
func (r *rig) runAsUser(cmd *exec.Cmd) (int64, error) {
	return peakMemoryOf(r.user.Adopt(cmd))
}

func peakMemoryOf(cmd *exec.Cmd) (int64, error) {
	if err := process.Run(cmd); err != nil {
		return 0, err
	}
	usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	if !ok {
		return 0, fmt.Errorf("no resource usage for %s", cmd.Path)
	}
	return usage.Maxrss * 1024, nil
}
