// This program is built as a WebAssembly module; see devload.yaml.
package main

import (
	"fmt"
	"runtime"
)

func main() {
	fmt.Printf("Hello from %s!\n", runtime.GOARCH)
}
