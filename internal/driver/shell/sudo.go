package shell

import (
	"context"
	"errors"
	"os"
	"os/exec"
)

// Sudo reaches this machine as root. It asks for a password only if mayPrompt.
func Sudo(mayPrompt bool) Starter {
	return func(ctx context.Context) (Process, error) {
		if os.Geteuid() == 0 {
			return Program("sh")(ctx)
		}
		if mayPrompt {
			if err := askForSudoPassword(ctx); err != nil {
				return nil, err
			}
		}
		return Program("sudo", "-n", "sh")(ctx)
	}
}

// askForSudoPassword does nothing if sudo needs no password. A missing sudo is reported when the shell is started.
func askForSudoPassword(ctx context.Context) error {
	if err := exec.CommandContext(ctx, "sudo", "-n", "true").Run(); err == nil {
		return nil
	}
	const prompt = "devload needs root to reach this node; password for %p: "
	printed, err := exec.CommandContext(ctx, "sudo", "-v", "-p", prompt).CombinedOutput()
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return printedOr(err, string(printed))
	}
	return nil
}
