package rediskv

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage/internal/syncutil"
)

const (
	// inspectionInterval is how long writes rely on the server's last reported
	// settings, and on its having no replica.
	inspectionInterval = 50 * time.Millisecond
	// waitInterval is the timeout of one WAIT. It is short because the replica
	// count that it is sent with may be out of date.
	waitInterval = 100 * time.Millisecond
)

// A shardState caches what is known of the primary that serves a hash tag.
type shardState struct {
	inspectionTime atomic.Pointer[time.Time] // nil if an inspection is due
	// waitCount is how many replicas the last write had to wait for.
	waitCount atomic.Int32
	clock     atomic.Pointer[clockSample]

	mu sync.Mutex
	// lastRequired is the requirement before any pending loss of replicas, and
	// replicaLossTime is when that loss was first seen.
	lastRequired    int
	lastIncarnation string
	replicaLossTime time.Time
}

// isReplicaLossRecent records that a server now requires requiredCount
// acknowledgments, and reports whether it required more within gracePeriod.
func (s *shardState) isReplicaLossRecent(incarnation string, requiredCount int, gracePeriod time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if incarnation == s.lastIncarnation && requiredCount < s.lastRequired {
		if s.replicaLossTime.IsZero() {
			s.replicaLossTime = time.Now()
		}
		if time.Since(s.replicaLossTime) < gracePeriod {
			return true
		}
	}
	s.lastIncarnation, s.lastRequired, s.replicaLossTime = incarnation, requiredCount, time.Time{}
	return false
}

func (s *shardState) invalidateInspection() { s.inspectionTime.Store(nil) }

// An inspection is what a write script learned from INFO.
type inspection struct {
	replicaCount    int // online, or -1 if unknown
	incarnation     string
	isSettingsKnown bool
	// mayBeDemoted is set for a while after a replica has left a Sentinel's primary.
	mayBeDemoted bool
}

// An inspectionPlan is what one attempt asks of the server besides the write.
type inspectionPlan struct {
	flags     string
	waitCount int
	// startTime is set for a full inspection.
	startTime time.Time
}

// replication is the progress of a committed write toward the replicas.
type replication struct {
	isConfirming  bool
	requiredCount int
	incarnation   string
	deadline      time.Time
	waitErr       error // of the last WAIT
}

// getReplicaLimit returns the most replicas that a write waits for.
func (c config) getReplicaLimit() int {
	switch {
	case c.durability == durabilityReplica:
		return max(c.replicaLimit, 1)
	case c.durability == durabilityNone && c.replicaLimit == allReplicas:
		return 0
	}
	return c.replicaLimit
}

// getRequiredAckCount returns how many replicas must acknowledge a write.
func (c config) getRequiredAckCount(replicaCount int) int {
	limit := c.getReplicaLimit()
	switch {
	case replicaCount >= 0:
		return min(replicaCount, limit)
	case limit != allReplicas:
		return limit
	case c.durability == durabilityReplica:
		return 1
	}
	return 0
}

func (c *commit) planInspection() inspectionPlan {
	b := c.backend
	if c.replication.isConfirming {
		return inspectionPlan{flags: " inspect", waitCount: c.replication.requiredCount}
	}
	if b.durability == durabilityNone && b.getReplicaLimit() == 0 {
		return inspectionPlan{}
	}
	plan := inspectionPlan{waitCount: int(c.shard.waitCount.Load())}
	lastTime := c.shard.inspectionTime.Load()
	isDue := lastTime == nil || time.Since(*lastTime) > inspectionInterval
	if !isDue && plan.waitCount == 0 {
		return plan
	}
	plan.flags = " inspect"
	if isDue {
		plan.startTime = time.Now()
	}
	if isDue && b.durability != durabilityNone {
		plan.flags += " checkSettings"
	}
	if b.durability == durabilityReplica {
		plan.flags += " acceptReplica"
	}
	return plan
}

func (c *commit) recordInspection(plan inspectionPlan, reply writeReply) {
	b, found := c.backend, reply.inspection
	if found == nil {
		return
	}
	requiredCount := b.getRequiredAckCount(found.replicaCount)
	// Sentinel promotes a replica a second or two before it redirects clients,
	// and what the old primary accepts meanwhile is lost.
	usesSentinel := c.hashTag == "" && b.hasFailover()
	found.mayBeDemoted = usesSentinel && c.shard.isReplicaLossRecent(found.incarnation, requiredCount, b.replicationTimeout)
	if !found.mayBeDemoted {
		c.shard.waitCount.Store(int32(requiredCount))
	}
	// A resend may be answered from its receipt, before the settings are checked.
	if !plan.startTime.IsZero() && c.attemptCount == 1 {
		c.shard.inspectionTime.Store(new(plan.startTime))
	}
	if b.durability != durabilityNone && (!found.isSettingsKnown || found.replicaCount < 0) {
		b.warnUncheckedServer.Do(func() {
			b.logger.Warn("rediskv: INFO does not report the server's persistence, eviction policy or replicas, so durability is not checked; " +
				"allow the user to run INFO, or set replicas=N or durability=none")
		})
	}
}

// checkReplication reports whether enough replicas have a committed write. If
// not, it makes the next attempt a confirmation.
func (c *commit) checkReplication(ctx context.Context, reply writeReply) (isReplicated bool, err error) {
	if reply.inspection == nil {
		return true, nil
	}
	r := &c.replication
	// A replica that disconnects still counts, since it may have been promoted
	// without the write. A new primary that has the write starts the count anew.
	if !r.isConfirming || r.incarnation != reply.inspection.incarnation {
		r.requiredCount = c.backend.getRequiredAckCount(reply.inspection.replicaCount)
		r.incarnation = reply.inspection.incarnation
		r.deadline = time.Now().Add(c.backend.replicationTimeout)
	}
	isAcknowledged := reply.ackCount >= r.requiredCount
	if isAcknowledged && !reply.inspection.mayBeDemoted {
		return true, nil
	}
	r.isConfirming = true
	if !isAcknowledged && time.Now().After(r.deadline) {
		timeoutErr := fmt.Errorf("the primary has the write, but only %d of %d replicas acknowledged it within %v",
			reply.ackCount, r.requiredCount, c.backend.replicationTimeout)
		return false, errors.Join(timeoutErr, r.waitErr)
	}
	if isAcknowledged || r.waitErr != nil { // WAIT did not block
		return false, syncutil.Sleep(ctx, waitInterval/4)
	}
	return false, ctx.Err()
}
