// Package driver tests a backend that is written outside the module, with its
// exported API alone.
package driver
