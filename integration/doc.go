// Package integration holds the tests that run devload against real engines and clusters, and all that they need.
// docs/testing.md describes how to run them.
//
//   - suites has a test package for each subject. They have the build tag integration.
//   - harness is what the suites share, and runner lets them share one lab.
//   - lab makes the engines and clusters, and stock makes a cluster in a contributor's own Docker.
//   - windows and conformance are tests with their own targets.
//   - cmd has the programs that the Makefile runs, among them the benchmark and the demo.
package integration
