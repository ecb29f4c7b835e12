//go:build !linux

// Command bench exists on this system only to say that it needs Linux.
package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "bench: the benchmark runs in the lab, which needs Linux")
	os.Exit(1)
}
