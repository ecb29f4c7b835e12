package hostpath

import "runtime"

// CacheVariable names the environment variable that moves [os.UserCacheDir] on this system.
func CacheVariable() string {
	switch runtime.GOOS {
	case "windows":
		return "LOCALAPPDATA"
	case "darwin":
		return "HOME"
	default:
		return "XDG_CACHE_HOME"
	}
}

// TempVariable names the environment variable that moves [os.TempDir] on this system.
func TempVariable() string {
	if runtime.GOOS == "windows" {
		return "TMP"
	}
	return "TMPDIR"
}
