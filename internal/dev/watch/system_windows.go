package watch

import (
	"path/filepath"

	"golang.org/x/sys/windows"
)

// remoteKind also covers the folders of WSL, which Windows reaches as a network share.
func remoteKind(folder string) string {
	drive, err := windows.UTF16PtrFromString(filepath.VolumeName(folder) + `\`)
	if err != nil || windows.GetDriveType(drive) != windows.DRIVE_REMOTE {
		return ""
	}
	return "a network drive"
}

// openFilesLimit is zero, since Windows takes one handle for each folder, and allows millions.
func openFilesLimit() int { return 0 }
