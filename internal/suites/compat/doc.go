// Package compat tests that what the released commit 7608ead offers and stores keeps working.
//
// The tests use only cli.Run and pkg/..., so that they need no change when internal packages do.
package compat
