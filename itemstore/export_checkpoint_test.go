package itemstore

import (
	"context"
	"runtime"
)

// CheckpointAfter makes a checkpoint due whenever the log's tail costs tailCost, with no pause.
func CheckpointAfter(tailCost int) Option {
	return func(o *options) { o.checkpointThreshold, o.checkpointPauseFactor = tailCost, 0 }
}

// WaitForMaintenance returns once the store runs no compaction or checkpoint.
func WaitForMaintenance(s *Store) {
	b, isLog := s.backend.(*logBackend)
	for isRunning := isLog; isRunning; runtime.Gosched() {
		_ = b.maintenanceMutex.Lock(context.Background())
		b.maintenanceMutex.Unlock()
		b.withReplicaLock(func() { isRunning = b.isMaintenanceRunning })
	}
}

// CountTables returns the number of segments and of memory tables, and the items in the latter.
func CountTables(s *Store) (segmentCount, memoryTableCount, memoryItemCount int) {
	WaitForMaintenance(s)
	st := s.replica.state
	return len(st.segments), len(st.memoryTables), len(st.memoryLocation)
}
