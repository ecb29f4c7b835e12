package cli

import (
	"slices"
	"time"
)

const defaultWait = 5 * time.Minute

// joinWait lets --wait take its value as the next word, as kind's does, though the value is optional.
func joinWait(args []string) []string {
	at := slices.Index(args, "--wait")
	if at < 0 || at+1 == len(args) {
		return args
	}
	if _, err := time.ParseDuration(args[at+1]); err != nil {
		return args
	}
	return slices.Concat(args[:at], []string{"--wait=" + args[at+1]}, args[at+2:])
}
