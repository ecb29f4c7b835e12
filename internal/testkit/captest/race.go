//go:build race

package captest

// overhead allows for the race detector, under which the compiler and sync.Pool save fewer allocations.
const overhead = 2
