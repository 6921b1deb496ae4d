package rediskv

import "time"

const TurnTTL = turnTTL

// ReplicationTimeout shortens the wait for replicas.
func ReplicationTimeout(timeout time.Duration) Option {
	return func(c *config) { c.replicationTimeout = timeout }
}

// ExpireInspections makes the next write check the server, as if inspectionInterval had passed.
func (b *Backend) ExpireInspections() {
	for i := range b.shards {
		b.shards[i].invalidateInspection()
	}
}
