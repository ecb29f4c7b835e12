// Package style holds the tests for those rules of the project's style that no linter states.
// Nothing imports it.
package style
