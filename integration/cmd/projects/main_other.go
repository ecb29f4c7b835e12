//go:build !linux

// Command projects exists on this system only to say that it needs Linux.
package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "projects: the lab needs Linux")
	os.Exit(1)
}
