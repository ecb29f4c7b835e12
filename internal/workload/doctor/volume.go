package doctor

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// failedPath takes the program's path from a message of runc, crun or a shell.
var failedPath = regexp.MustCompile("(?:exec: \"|^exec |executable file `|sh: (?:.*: )?)(\\.?/[^\"`:]+)[\"`:]")

// commandInVolume explains a program that a volume provides or hides, which no build of the image can mend.
func (e *exam) commandInVolume(_ context.Context, c podCase) (Finding, bool) {
	program := c.failedProgram()
	mount := mountOf(c.container, program)
	if mount.Name == "" {
		return Finding{}, false
	}
	fault := "may not be executed"
	var fix string
	denied := c.says("permission denied")
	switch {
	case denied && hasDefaultMode(c.pod, mount.Name):
		fix = fmt.Sprintf("in the manifest, give the volume %s defaultMode: 0755, or that mode to the file's item",
			mount.Name)
	case denied:
		fix = "make the file executable (chmod +x) where the volume is filled, and do not mount it noexec"
	default:
		fault = "is missing, or is not a file"
		fix = fmt.Sprintf("put the program in the volume, or mount that elsewhere: it hides what the image has at %s",
			mount.MountPath)
	}
	cause := fmt.Sprintf("%s comes from the volume %s, not from the image, and %s", program, mount.Name, fault)
	return c.finding(CommandCannotRun, cause, comment(fix)), true
}

// failedProgram returns the path of a program that is missing or may not be executed, or nothing.
func (c podCase) failedProgram() string {
	cannotRun := notExecutable.MatchString(c.message) || noProgram.MatchString(c.message)
	if !cannotRun && !shellGaveUp.MatchString(c.message) {
		return ""
	}
	var program string
	match := failedPath.FindStringSubmatch(c.message)
	switch {
	case match != nil:
		program = match[1]
	case c.says("open executable") && len(c.container.Command) > 0: // crun does not name the file.
		program = c.container.Command[0]
	}
	if strings.HasPrefix(program, "./") {
		return path.Join(c.container.WorkingDir, program)
	}
	return program
}

// mountOf returns the innermost mount that holds the file, or the zero value.
func mountOf(container corev1.Container, file string) corev1.VolumeMount {
	var innermost corev1.VolumeMount
	for _, mount := range container.VolumeMounts {
		holds := strings.HasPrefix(path.Clean(file)+"/", path.Clean(mount.MountPath)+"/")
		if holds && len(mount.MountPath) > len(innermost.MountPath) {
			innermost = mount
		}
	}
	return innermost
}

// hasDefaultMode reports whether the kubelet writes the volume's files. It gives them the mode 0644 by default.
func hasDefaultMode(pod corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == name && (v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil)
	})
}
