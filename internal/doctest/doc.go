// Package doctest holds the tests that keep the manual honest: its Go snippets
// compile, and its links lead somewhere. It has no code but those tests.
package doctest
