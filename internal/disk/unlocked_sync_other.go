//go:build !linux

package disk

// HasUnlockedSync reports whether this system can have a file that [File.SupportsUnlockedSync].
// Only Linux documents who learns of a writeback error.
const HasUnlockedSync = false

// SupportsUnlockedSync reports false.
func (File) SupportsUnlockedSync() bool { return false }

// BeginPendingSync reports false.
func (File) BeginPendingSync(int64) bool { return false }

// BeginReaderSync does nothing.
func (File) BeginReaderSync() {}

func readMonotonicClock() int64 { return 0 }

func (File) endPendingSync() {}

func (File) hasPendingSync(int64, int64) (bool, error) { return false, nil }

func (File) setFailureFlag() {}

func sleepBriefly() {}
