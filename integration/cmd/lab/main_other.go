//go:build !linux

// Command lab exists on this system only to say that it needs Linux.
package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "lab: the lab needs Linux")
	os.Exit(1)
}
