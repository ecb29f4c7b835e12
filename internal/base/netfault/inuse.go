package netfault

import (
	"errors"
	"syscall"
)

// IsAddressInUse reports whether another socket has the address that was to be listened on.
func IsAddressInUse(err error) bool {
	const onWindows = syscall.Errno(10048) // WSAEADDRINUSE, which package syscall does not name.
	return errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, onWindows)
}
