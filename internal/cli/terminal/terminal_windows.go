package terminal

import (
	"os"

	"golang.org/x/sys/windows"
)

// canAwaitInput is false, since a console also signals events that are no text, and a read then waits for some.
const canAwaitInput = false

func awaitInput(input, _ *os.File) bool { return isSignalled(input, windows.INFINITE) }

func hasInput(input *os.File) bool { return isSignalled(input, 0) }

func isSignalled(file *os.File, milliseconds uint32) bool {
	event, _ := windows.WaitForSingleObject(windows.Handle(file.Fd()), milliseconds)
	return event != uint32(windows.WAIT_TIMEOUT) // The read reports a failure.
}

func isInForeground(*os.File) bool { return true }

// enableCodes fails on a console from before Windows 10.
func enableCodes(screen *os.File) bool {
	var mode uint32
	console := windows.Handle(screen.Fd())
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

// keyMode turns off the console's line editing and echo, and leaves Ctrl-C to the system.
type keyMode struct {
	file     *os.File
	original uint32
	isSet    bool
}

func (k *keyMode) set() {
	if k.file == nil || k.isSet || windows.GetConsoleMode(windows.Handle(k.file.Fd()), &k.original) != nil {
		return
	}
	keys := k.original&^(windows.ENABLE_LINE_INPUT|windows.ENABLE_ECHO_INPUT) | windows.ENABLE_VIRTUAL_TERMINAL_INPUT
	k.isSet = windows.SetConsoleMode(windows.Handle(k.file.Fd()), keys) == nil
}

func (*keyMode) isBorrowed() bool { return false }

func (k *keyMode) wasSet() bool { return k.original != 0 }

func (k *keyMode) restore() {
	if k.isSet {
		_ = windows.SetConsoleMode(windows.Handle(k.file.Fd()), k.original) // It fails only for a console that is gone.
	}
	k.isSet = false
}

// followSignals has none to follow. The next frame fits a window that was resized.
func (*Footer) followSignals() (stop func()) { return func() {} }
