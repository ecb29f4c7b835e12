package netfault

import (
	"errors"
	"syscall"
)

// IsRefused reports whether nothing listens at the address that was dialled.
func IsRefused(err error) bool {
	const onWindows = syscall.Errno(10061) // WSAECONNREFUSED, which package syscall does not name.
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, onWindows)
}
