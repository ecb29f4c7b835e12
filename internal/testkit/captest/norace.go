//go:build !race

package captest

const overhead = 1
