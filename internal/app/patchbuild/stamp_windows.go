package patchbuild

import "os"

func stampOf(path string) (stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return stamp{}, err
	}
	found := plainStamp(info)
	// Docker's client makes every file executable, since Windows has no such bit.
	found.mode = (found.mode | 0o111) & 0o755
	return found, nil
}
