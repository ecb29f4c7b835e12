// Package windows runs devload.exe under Wine, against the lab's real engine and clusters.
//
// The tests have the build tag wine. Run them with make windows.
//
// Each folder in standin is a small Windows program that takes the place of a
// product's. project.withStandIn compiles one and puts it on devload's PATH, and
// startStandIn runs one in the background.
package windows
