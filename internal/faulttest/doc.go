// Package faulttest holds the fault injection tests: every change to the disk fails
// in turn, the power is cut at each, and a soak test kills processes at random.
package faulttest
