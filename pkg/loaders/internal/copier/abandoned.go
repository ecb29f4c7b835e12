package copier

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/devload/devload/internal/driver/engine"
)

// The engine removes a helper once it has ended, and a helper ends with its caller. So only a caller that is killed
// between a helper's creation and its start leaves a container behind.

// ownerLabel is on each helper. It has the ownName of the process that made it.
const ownerLabel = "dev.devload.helper"

// slowestStart is how long a helper of another machine's process may take to start.
const slowestStart = 5 * time.Minute

func ownMachine() string {
	host, _ := os.Hostname()
	processes, _ := os.Readlink("/proc/self/ns/pid") // Two containers may have one host name.
	return host + " " + processes + " "
}

func ownName() string { return fmt.Sprint(ownMachine(), os.Getpid()) }

// removeAbandoned leaves what it cannot remove to the next load.
func removeAbandoned(ctx context.Context, docker *engine.Engine) {
	helpers, _ := docker.Containers(ctx, ownerLabel)
	for _, helper := range helpers {
		if !helper.HasStarted && (hasEnded(helper.Labels[ownerLabel]) || time.Since(helper.Created) > slowestStart) {
			_ = docker.RemoveContainer(ctx, helper.ID)
		}
	}
}

func hasEnded(owner string) bool {
	process, isHere := strings.CutPrefix(owner, ownMachine())
	_, err := os.Stat("/proc/" + process)
	return isHere && err != nil
}
