package cli

import (
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// canAwaitInput is false, since a console signals a key, and a read then waits for the rest of the line.
const canAwaitInput = false

func awaitInput(file *os.File, timeout time.Duration) bool {
	event, _ := windows.WaitForSingleObject(windows.Handle(file.Fd()), uint32(timeout.Milliseconds()))
	return event != uint32(windows.WAIT_TIMEOUT) // The read reports a failure.
}

func isInForeground(*os.File) bool { return true }
