package store

import (
	"regexp"
	"strings"
)

var oneOffTag = regexp.MustCompile(`:([0-9a-f]{64}|tilt-(build-\d+|[0-9a-f]{16}))$`)

// IsOneOff tells the names that skaffold and Tilt make anew for each build. Only time says which of those is current.
func IsOneOff(name string) bool { return oneOffTag.MatchString(name) && !strings.Contains(name, "@") }

// LooksOurs is for stores that keep no mark of who wrote a name. There, only content references count as devload's.
func LooksOurs(name string) bool { return strings.Contains(name, ":devload-") }
