// Package conformance tests devload, and the replica in package krustlet,
// against krustlet's own code, which the Rust program in fetcher links with.
//
// The tests have the build tag conformance. Run them with make conformance.
package conformance
