// Package windows runs devload.exe under Wine, against the lab's real engine and clusters.
//
// The tests have the build tag wine. Run them with make windows.
//
// Each folder in standin is a small Windows program that takes the place of a
// product's. A test compiles one and puts it on PATH with project.withStandIn.
package windows
