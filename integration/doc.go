// Package integration tests the devload program against real engines and
// clusters. The tests have the build tag integration and run in the lab, which
// docs/testing.md describes.
package integration
