// Package publish passes on what the doctor needs of package loaders.
package publish

import "github.com/devload/devload/pkg/loaders"

// These are the functions of package loaders.
var (
	PullFailure = loaders.PullFailure
	TrustAdvice = loaders.TrustAdvice
)
