package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/workload"
)

// These match the messages of runc, crun, the dynamic linker and the shells for a program that does not start.
var (
	noCommand = regexp.MustCompile(`(?i)no command specified`)
	// The runtime finds the file, but the kernel does not find the interpreter that the file names.
	noInterpreter = regexp.MustCompile(
		`^exec \S+: no such file or directory|exec user process caused:? "?no such file|missing dynamic library\?`)
	// These two begin at the line's start, since a program that did run may quote the same message from its child.
	noLibrary = regexp.MustCompile(`(?m)^(\S+: error while loading shared libraries|` +
		"Error (loading shared library|relocating) |\\S+: \\S+: version `\\S+' not found)")
	foreignProgram = regexp.MustCompile(`(?im)^(exec \S+|\S+ exec user process caused|\[FATAL tini .*|` +
		`(\S*"msg":")?exec container process \S+):? "?` + wrongFormat)
	noProgram     = regexp.MustCompile(`executable file .*not found|exec: ".*": stat .*no such file or directory`)
	notExecutable = regexp.MustCompile(
		`(?i)(exec: ".*"|^exec \S+|open executable):.* (permission denied|is a directory)`)
	shellGaveUp = regexp.MustCompile(
		`(?i)sh: .*: ((command )?not found|no such file or directory|permission denied)$`)
)

// A shell exits with these statuses when it cannot run a command, and when it cannot find one.
const (
	statusNotExecutable = 126
	statusNotFound      = 127
)

// neverRan is true if a container's program did not start, and false if it ran and failed.
func neverRan(ended *corev1.ContainerStateTerminated, lastLine string) bool {
	switch {
	case ended.Reason == "StartError", ended.Reason == "ContainerCannotRun":
		return true
	case ended.ExitCode == statusNotExecutable, ended.ExitCode == statusNotFound:
		if shellGaveUp.MatchString(lastLine) || strings.HasSuffix(strings.ToLower(lastLine), wrongFormat) {
			return true
		}
	}
	execFailed := strings.HasPrefix(lastLine, "exec ") && notExecutable.MatchString(lastLine)
	return execFailed || foreignProgram.MatchString(lastLine) ||
		noInterpreter.MatchString(lastLine) || noLibrary.MatchString(lastLine)
}

// commandCannotRun explains a container whose image lacks the program to start, or something that the program needs.
func (e *exam) commandCannotRun(_ context.Context, c podCase) (Finding, bool) {
	var fault, advice string
	podMayBeAtFault := false
	switch {
	case noCommand.MatchString(c.message):
		fault = "has no ENTRYPOINT or CMD, and the pod gives no command"
		advice = "add an ENTRYPOINT"
	case noInterpreter.MatchString(c.message):
		fault = "has the program, but lacks its dynamic linker or the interpreter on its #! line"
		advice = "link the program statically (for Go, CGO_ENABLED=0), or take a base image that has what it needs;\n" +
			"# a script must have Unix line ends"
	case noLibrary.MatchString(c.message):
		fault = "lacks a shared library that its program needs"
		advice = "install the library, or build the program on the base image that runs it"
	case noProgram.MatchString(c.message):
		fault = "lacks the program that the container is to run"
		advice = "copy the program in, or correct ENTRYPOINT or CMD"
		podMayBeAtFault = true
	case notExecutable.MatchString(c.message):
		fault = "has the command's file, but the container may not execute it"
		advice = "make it executable (COPY --chmod=755)"
		podMayBeAtFault = true
	case shellGaveUp.MatchString(c.message):
		fault = "lacks a program that its shell is to run, or may not execute it"
		advice = "add the program, or correct the script"
	default:
		return Finding{}, false
	}
	cause := c.name.Short() + " " + fault
	command := slices.Concat(c.container.Command, c.container.Args)
	if podMayBeAtFault && len(command) > 0 && c.says(`"`+command[0]+`"`, "`"+command[0]+"`") {
		fix := "# correct the pod's command; or take it out, so that the image's own runs:\n" +
			e.change(c, c.changing(workload.ContainerMerge{Command: removed, Args: removed}))
		return c.finding(CommandCannotRun, cause, fix, fmt.Sprintf("the pod sets the command %q", command)), true
	}
	fix := fmt.Sprintf("# first, in the image's project: %s\n%s\n%s", advice, e.build(c), e.restartFromNode(c))
	return c.finding(CommandCannotRun, cause, fix), true
}
