// Package nodestate describes what the nodes hold.
package nodestate

import "github.com/devload/devload/pkg/loaders/access"

// These are the types of package access.
type (
	Inventory   = access.Inventory
	Examination = access.Examination
)

// ErrOnlyPod is the error of package access.
var ErrOnlyPod = access.ErrOnlyPod
