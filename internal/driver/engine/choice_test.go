//go:build unix

package engine

import "testing"

func TestChoiceOfEngine(t *testing.T) {
	if isVisible("/var/run/docker.sock") || isVisible("/run/podman/podman.sock") {
		t.Skip("this machine has an engine of its own")
	}
	const (
		answers = "echo default"
		// As in rancher-sandbox/rancher-desktop, resources/darwin/bin/nerdctl: on standard output.
		desktopIsOff = "echo 'Rancher Desktop is not running'; exit 1"
		// As logrus writes to a pipe, from nerdctl and then from the wrapper.
		vmIsOff = `echo 'time="1" level=fatal msg="no \"socket\""' >&2; ` +
			`echo 'level=fatal msg="exit status 1"' >&2; exit 1`
	)
	type programs = map[string]string
	for name, each := range map[string]struct {
		programs        programs
		variable, value string
		want            string
	}{
		"nerdctl alone": {programs: programs{"nerdctl": answers}, want: "[nerdctl]"},
		"colima brings Lima": {
			programs: programs{"colima": answers, "nerdctl.lima": vmIsOff}, want: "[colima nerdctl]",
		},
		"the first is off": {
			programs: programs{"nerdctl": desktopIsOff, "finch": answers},
			want:     "[finch]using finch, since nerdctl did not answer",
		},
		"all are off": {
			programs: programs{"nerdctl": desktopIsOff, "finch": vmIsOff},
			want:     "is not running; start it, and check `nerdctl info`\nfinch does not answer: no \"socket\";",
		},
		"Docker is stopped": {
			programs: programs{"docker": "", "nerdctl": answers}, want: "another engine, set DEVLOAD_ENGINE=nerdctl",
		},
		"Docker is chosen": {
			programs{"nerdctl": answers}, "DOCKER_HOST", "unix:///nonexistent", "error: cannot reach the Docker",
		},
		"docker calls finch": {
			programs: programs{"docker": `finch "$@"`, "finch": answers}, want: "[finch]",
		},
		"Rancher Desktop with containerd": {
			programs: programs{"docker": "", "rdctl": "", "nerdctl": answers}, want: "[nerdctl]",
		},
		"Rancher Desktop is off": {
			programs: programs{"docker": "", "rdctl": "", "nerdctl": desktopIsOff, "finch": answers},
			want:     "error: cannot reach",
		},
		"podman is broken": {
			programs: programs{"podman": "exit 1", "finch": answers}, want: "set DEVLOAD_ENGINE=finch",
		},
		"finch is chosen": {
			programs{"docker": "", "nerdctl": answers, "finch": answers}, kindVariable, "finch", "[finch]",
		},
		"docker by its name": {programs{"nerdctl": answers}, kindVariable, "docker", "error: cannot reach the Docker"},
		"chosen and absent":  {programs{"nerdctl": answers}, kindVariable, "finch", "finch is not on PATH"},
		"no such engine":     {programs{}, kindVariable, "rkt", "names no engine"},
	} {
		t.Run(name, func(t *testing.T) {
			withOnlyPrograms(t, each.programs)
			if each.variable != "" {
				t.Setenv(each.variable, each.value)
			}
			local, err := ConnectLocal(t.Context())
			var got string
			if nerdctl, isNerdctl := local.(*Nerdctl); isNerdctl {
				got = "[" + nerdctl.Name() + "]" + nerdctl.FallbackWarning()
			}
			wantOutcome(t, got, err, each.want)
		})
	}
}
