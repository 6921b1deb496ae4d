// Package browser tests the store browser and the conversation viewer in a real
// Chromium, against the built agentstorage command. Without chromium on PATH the
// tests are skipped, unless AGENTSTORAGE_TEST_BROWSER=required makes that a failure.
package browser
