package filestamp

import (
	"os"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"
)

// Of follows no link. With an error, the stamp is that of an absent path.
func Of(path string) (Stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Stamp{}, err
	}
	found := plainStamp(info)
	// Docker's client makes every file executable, since Windows has no such bit.
	found.Mode = (found.Mode | 0o111) & 0o755
	if !info.IsDir() {
		found.Changed = changeTime(path)
	}
	return found, nil
}

// changeTime is the counterpart of ctime, which os.Lstat leaves out. It is zero where the file system has none.
func changeTime(path string) int64 {
	const sharing = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	file, err := winio.OpenForBackup(path, windows.FILE_READ_ATTRIBUTES, sharing, windows.OPEN_EXISTING)
	if err != nil {
		return 0
	}
	defer file.Close()
	info, err := winio.GetFileBasicInfo(file)
	if err != nil || info.ChangeTime == (windows.Filetime{}) {
		return 0
	}
	return info.ChangeTime.Nanoseconds()
}
