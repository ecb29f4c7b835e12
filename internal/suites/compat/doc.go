// Package compat tests that what the released commits 7608ead and d61e2fc stored and printed keeps working.
//
// The tests reach devload only through cli.Run and pkg/..., so that they need no change when internal packages do.
package compat
