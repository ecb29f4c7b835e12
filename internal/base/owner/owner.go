// Package owner names this process on the things that it makes, so that a later run can tell when they are abandoned.
package owner

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// Name has only letters, digits and a dot.
func Name() string { return fmt.Sprint(machine(), os.Getpid()) }

// HasEnded reports whether the process of that name is known to be gone. That is known only on its own Linux machine.
func HasEnded(name string) bool {
	process, isHere := strings.CutPrefix(name, machine())
	_, ownErr := os.Stat("/proc/self")
	_, err := os.Stat("/proc/" + process)
	return isHere && ownErr == nil && err != nil
}

func machine() string {
	host, _ := os.Hostname()
	processes, _ := os.Readlink("/proc/self/ns/pid") // Two containers may have one host name.
	sum := sha256.Sum256([]byte(host + " " + processes))
	return fmt.Sprintf("%x.", sum[:8])
}
