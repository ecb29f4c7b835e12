package copier

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// ownProgram is the running program, even if its file has been replaced since.
const ownProgram = "/proc/self/exe"

// CanRun returns why this program cannot be a helper, or nil.
func CanRun() error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("devload for %s cannot run in a container", runtime.GOOS)
	}
	built, _ := debug.ReadBuildInfo()
	isProgram := func(setting debug.BuildSetting) bool {
		return setting.Key == "-buildmode" && (setting.Value == "exe" || setting.Value == "pie")
	}
	if built == nil || !slices.ContainsFunc(built.Settings, isProgram) {
		return errors.New("devload runs as a library in a program of another language")
	}
	return nil
}

// isDevload is false in a program that uses the Go API, which its owner may not want left on a node.
func isDevload() bool {
	built, isKnown := debug.ReadBuildInfo()
	return isKnown && strings.HasSuffix(built.Path, "/cmd/devload")
}

// programStamp tells this program from another one, which the engine's machine may have at the same path.
func programStamp() (string, error) {
	info, err := os.Stat(ownProgram)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(info.Size(), " ", info.ModTime().Unix()), nil
}

// packProgram writes a tar archive that has this program at programPath.
func packProgram(to io.Writer) error {
	program, err := os.Open(ownProgram)
	if err != nil {
		return err
	}
	defer program.Close()
	info, err := program.Stat()
	if err != nil {
		return err
	}
	archive := tar.NewWriter(to)
	// PAX keeps the fraction of a second, which the other formats would round.
	header := &tar.Header{
		Name: programPath[1:], Mode: 0o755, Size: info.Size(), ModTime: info.ModTime(), Format: tar.FormatPAX,
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.Copy(archive, program); err != nil {
		return err
	}
	return archive.Close()
}
