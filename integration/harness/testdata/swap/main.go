// Swap exchanges two paths again and again for a minute, many times faster than a shell can.
package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	swap := func() error {
		return unix.Renameat2(unix.AT_FDCWD, os.Args[1], unix.AT_FDCWD, os.Args[2], unix.RENAME_EXCHANGE)
	}
	fmt.Println("the first swap gives the error", swap())
	for end := time.Now().Add(time.Minute); time.Now().Before(end); {
		_ = swap() // A sync may have removed one of the paths for a moment.
	}
}
