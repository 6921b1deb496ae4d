package rediskv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/reclaim"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// The first byte of a write script's result.
const (
	statusCommitted        = '+'
	statusRefused          = '-' // a check failed
	statusRefusedAndQueued = '!' // a check failed, and the writer is queued for the turn
	statusBlocked          = '?' // another writer holds the turn
)

// cancelGracePeriod is how long a caller whose context has ended still waits
// for the outcome of a write that has been sent.
const cancelGracePeriod = 250 * time.Millisecond

// A commit takes one write through these stages:
//
//  1. Send. The script checks the server's settings if that is due, checks the
//     write's conditions, applies it, and stores its result as the writer's receipt.
//  2. Resend, if the reply is lost. The receipt answers in place of a second
//     application, and a copy that arrives late finds a higher sequence number.
//  3. Wait for the turn, if another writer holds it, and return to stage 1.
//  4. Confirm replication. WAIT follows the script in one pipeline, since it
//     counts only its own connection's writes. Until enough replicas have
//     acknowledged, confirm.lua rewrites the receipt and WAIT is repeated. If a
//     failover has lost the receipt, the write returns to stage 2.
//
// Invariants:
//
//   - A write is applied at most once. A resend that finds no receipt commits
//     only if the log is as the write expects, so the first copy was not applied.
//   - An error is ErrOutcomeUnknown unless every copy that left the client is
//     known to have changed nothing.
//   - Success means that as many replicas have the write as were online when it
//     committed, up to the Replicas option.
//
// The caller holds package kv's process lock, and may hold the turn. No mutex
// of this package is held during I/O.
type commit struct {
	backend *Backend
	shard   *shardState
	// keyPrefix is hashTag and the log's prefix.
	hashTag, keyPrefix, channel string
	turn                        turn

	script     *script
	flags      string
	keys, args []any // those after write_begin.lua's
	isRemoval  bool

	writer       writer
	attemptCount int
	delivery     delivery
	replication  replication
}

func (b *Backend) newCommit(ctx context.Context, s *script, logPrefix string, lockTimeout time.Duration) (*commit, error) {
	k, err := b.getKeyspace(ctx)
	if err != nil {
		return nil, err
	}
	c := &commit{backend: b, shard: &b.shards[k.getShard(logPrefix)], hashTag: k.getHashTag(logPrefix), channel: k.getChannel(logPrefix), script: s}
	c.keyPrefix = c.hashTag + logPrefix
	c.turn = turn{backend: b, keyPrefix: c.keyPrefix, logPrefix: logPrefix, timeout: cmp.Or(lockTimeout, base.DefaultLockTimeout)}
	c.addFlag("shardedPublish", k.hasShardedPubSub)
	c.addFlag("reclaim", reclaim.IsMarked(ctx))
	return c, nil
}

func (c *commit) addFlag(name string, isSet bool) {
	if isSet {
		c.flags += " " + name
	}
}

// run reports whether the write's conditions held, and returns any text that
// the script added to its result.
func (c *commit) run(ctx context.Context) (isCommitted bool, text []byte, err error) {
	if c.isRemoval {
		c.writer = newWriter() // whose receipt can be deleted afterwards
	} else {
		c.writer = c.backend.writers.acquire()
		defer c.backend.writers.release(c.writer)
	}
	callersTurn := c.turn
	result, err := awaitResult(ctx, c.getGracePeriod, c.runStages)
	if err != nil {
		callersTurn.releaseInBackground(ctx)
		return false, nil, c.classifyError(ctx, err)
	}
	if result[0] != statusCommitted {
		return false, nil, nil
	}
	if c.isRemoval {
		c.deleteReceipt(ctx)
	}
	return true, []byte(result[1:]), nil
}

func (c *commit) getGracePeriod() time.Duration {
	if c.delivery.tryCancel() {
		return 0
	}
	return cancelGracePeriod
}

func (c *commit) runStages(ctx context.Context) (string, error) {
	retry := retrier{backend: c.backend}
	for {
		reply, err := c.sendAttempt(ctx)
		if err != nil {
			c.shard.invalidateInspection()
			if retry.waitToRetry(ctx, err, c.delivery.isOutcomeUnknown) {
				continue
			}
			return "", err
		}
		isFinal := true
		switch status := reply.result[0]; {
		case status == statusCommitted:
			isFinal, err = c.checkReplication(ctx, reply)
		case c.replication.isConfirming:
			c.replication = replication{} // the server has no receipt
			isFinal = false
		case status == statusRefusedAndQueued:
			err = c.turn.waitForGrant(ctx)
		case status == statusBlocked:
			err = c.turn.waitWhileBlocked(ctx)
			isFinal = false
		}
		if isFinal || err != nil {
			return reply.result, err
		}
	}
}

func (c *commit) classifyError(ctx context.Context, err error) error {
	err = translateError(c.backend.translateDurabilityError(err))
	if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	if c.delivery.tryCancel() {
		return err
	}
	return fmt.Errorf("%w: %w", agentstorage.ErrOutcomeUnknown, err)
}

// deleteReceipt removes the last key of a removed log. On failure it expires.
func (c *commit) deleteReceipt(ctx context.Context) {
	_, _ = awaitResult(ctx, noGracePeriod, func(ctx context.Context) (any, error) {
		return c.backend.sendCommand(ctx, "hdel", c.keyPrefix+layout.Receipts, c.writer.id)
	})
}
