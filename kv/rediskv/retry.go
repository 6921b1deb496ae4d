package rediskv

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage/internal/syncutil"
)

const (
	retryTimeout = 10 * time.Second
	// maxUnreachableAttempts applies to a server that no other can replace.
	maxUnreachableAttempts = 4
)

// A retrier is the retry policy of every call.
//
//   - A server that is loading, busy, demoted, moving a slot or below its
//     min-replicas-to-write is retried for retryTimeout.
//   - So is an unreachable one, if a failover may replace it, or if a write's
//     outcome depends on its answer. Otherwise it gets maxUnreachableAttempts.
//   - Any other error is final.
type retrier struct {
	backend      *Backend
	deadline     time.Time
	backoff      syncutil.Backoff
	attemptCount int
}

// waitToRetry reports whether to try again after err, once it is time to.
func (r *retrier) waitToRetry(ctx context.Context, err error, isOutcomeUnknown bool) bool {
	b := r.backend
	r.attemptCount++
	if r.attemptCount == 1 {
		r.deadline = time.Now().Add(retryTimeout)
		r.backoff = syncutil.Backoff{Initial: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	}
	switch {
	case ctx.Err() != nil, errors.Is(err, redis.ErrClosed) && !b.isNodeClosed(ctx), time.Now().After(r.deadline):
		return false
	case isServerError(err):
		if !b.isTemporaryError(err) {
			return false
		}
	case !isOutcomeUnknown && !b.hasFailover() && r.attemptCount >= maxUnreachableAttempts:
		return false
	}
	if cluster, ok := b.client.(clusterClient); ok {
		// go-redis does not reload the slots when a NoRetry command fails.
		cluster.ReloadState(ctx)
	}
	return r.backoff.Wait(ctx) == nil
}

func (b *Backend) isTemporaryError(err error) bool {
	_, isMoved := redis.IsMovedError(err)
	_, isAsk := redis.IsAskError(err)
	if isMoved || isAsk {
		_, isCluster := b.client.(clusterClient)
		return isCluster
	}
	return redis.IsLoadingError(err) || redis.HasErrorPrefix(err, "BUSY ") || redis.IsMaxClientsError(err) ||
		redis.IsReadOnlyError(err) || redis.IsMasterDownError(err) || redis.IsTryAgainError(err) || redis.IsClusterDownError(err) ||
		redis.IsNoReplicasError(err)
}

// isNodeClosed reports whether ErrClosed came from a node that a Cluster client
// has dropped, as opposed to the client itself.
func (b *Backend) isNodeClosed(ctx context.Context) bool {
	if _, isCluster := b.client.(clusterClient); !isCluster {
		return false
	}
	_, err := b.sendCommand(ctx, "ping")
	return !errors.Is(err, redis.ErrClosed)
}

// runWithRetry makes a call that is safe to repeat.
func (b *Backend) runWithRetry[R any](ctx context.Context, call func(context.Context) (R, error)) (R, error) {
	result, err := awaitResult(ctx, noGracePeriod, func(ctx context.Context) (R, error) {
		retry := retrier{backend: b}
		for {
			result, err := call(ctx)
			if err == nil {
				return result, nil
			}
			if !retry.waitToRetry(ctx, err, false) {
				return result, cmp.Or(ctx.Err(), err)
			}
		}
	})
	return result, translateError(err)
}
