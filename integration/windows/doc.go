// Package windows runs devload.exe under Wine, against the lab's real engine and clusters.
//
// The tests have the build tag wine. Run them with make windows.
//
// Each folder in fake is a small Windows program that takes the place of a
// product's. project.withFake compiles one and puts it on devload's PATH, and
// startFake runs one in the background.
package windows
