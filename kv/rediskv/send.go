package rediskv

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// A delivery tracks whether any copy of a write may have changed the log.
type delivery struct {
	// isOutcomeUnknown is set once an attempt may have committed.
	isOutcomeUnknown bool
	// state is shared with the caller, which cancels the write when its context ends.
	state atomic.Int32
}

const (
	deliveryUnsent = iota // or every copy is known to have changed nothing
	deliverySent
	deliveryCanceled
)

// tryCancel reports whether the write has changed nothing and never will.
func (d *delivery) tryCancel() bool {
	d.state.CompareAndSwap(deliveryUnsent, deliveryCanceled)
	return d.state.Load() == deliveryCanceled
}

// recordOutcome updates the delivery after an attempt.
func (d *delivery) recordOutcome(reply writeReply, err error) {
	var hasNoEffect, isFinalRefusal bool
	if err == nil {
		hasNoEffect = reply.result[0] != statusCommitted
		// The refusal of a resend is stored as a receipt, so it covers every copy.
		isFinalRefusal = hasNoEffect && reply.result[0] != statusBlocked
	} else {
		hasNoEffect = isServerError(err) && !redis.HasErrorPrefix(err, "PARTIAL")
	}
	if isFinalRefusal || hasNoEffect && !d.isOutcomeUnknown {
		d.state.CompareAndSwap(deliverySent, deliveryUnsent)
	}
	d.isOutcomeUnknown = d.state.Load() == deliverySent
}

// A trackedArgument records when go-redis writes it to a connection, which
// distinguishes a lost reply from a server that was never reached.
type trackedArgument struct {
	delivery *delivery
	number   int64
}

func (a trackedArgument) String() string { return strconv.FormatInt(a.number, 10) }

func (a trackedArgument) MarshalBinary() ([]byte, error) {
	a.delivery.state.CompareAndSwap(deliveryUnsent, deliverySent)
	if a.delivery.state.Load() == deliveryCanceled {
		return nil, context.Canceled
	}
	return strconv.AppendInt(nil, a.number, 10), nil
}

// A writeReply is the outcome of one attempt.
type writeReply struct {
	result string // not empty
	// inspection is nil unless the script was asked to inspect the server.
	inspection *inspection
	// ackCount is how many replicas WAIT reported.
	ackCount int
}

// sendAttempt sends the write, or its confirmation, once.
func (c *commit) sendAttempt(ctx context.Context) (writeReply, error) {
	c.attemptCount++
	s, keys, args := c.script, c.keys, c.args
	plan := c.planInspection()
	if c.replication.isConfirming {
		s, keys, args = confirmScript, nil, nil
	}
	flags := c.flags + plan.flags
	if c.delivery.isOutcomeUnknown {
		flags += " resend"
	}
	call := append(s.newCall(2+len(keys), 5+len(args)), c.keyPrefix+layout.Receipts, c.keyPrefix+layout.Turn)
	call = append(call, keys...)
	call = append(call, c.writer.id, trackedArgument{&c.delivery, c.writer.sequence}, flags, c.channel, c.turn.token)
	call = append(call, args...)

	reply, err := c.sendCall(ctx, call, plan.waitCount)
	if isNoScriptError(err) {
		reply, err = c.sendCall(ctx, s.withSource(call), plan.waitCount)
	}
	if err == nil {
		c.recordInspection(plan, reply)
	}
	return reply, err
}

func (c *commit) sendCall(ctx context.Context, call []any, waitCount int) (reply writeReply, err error) {
	var rawReply any
	var ackCount int
	if waitCount == 0 {
		rawReply, err = c.backend.sendCommand(ctx, call...)
	} else {
		rawReply, ackCount, err = c.sendWithWait(ctx, call, waitCount)
	}
	if err == nil {
		reply, err = parseWriteReply(rawReply)
		reply.ackCount = ackCount
	}
	c.delivery.recordOutcome(reply, err)
	return reply, err
}

// sendWithWait sends call and WAIT on one connection to the log's primary.
func (c *commit) sendWithWait(ctx context.Context, call []any, waitCount int) (reply any, ackCount int, err error) {
	node, err := c.backend.findNode(ctx, c.keyPrefix)
	if err != nil {
		return nil, 0, err
	}
	scriptCmd := newCommand(ctx, call...)
	waitCmd := redis.NewIntCmd(ctx, "wait", waitCount, waitInterval.Milliseconds())
	pipeline := c.backend.getNodeClient(node).Pipeline()
	_ = pipeline.Process(ctx, scriptCmd) // these only queue
	_ = pipeline.Process(ctx, waitCmd)
	_, pipelineErr := pipeline.Exec(ctx)
	reply, err = scriptCmd.Result()
	if reply == nil && err == nil {
		err = pipelineErr
	}
	c.replication.waitErr = waitCmd.Err()
	return reply, int(waitCmd.Val()), err
}

func parseWriteReply(rawReply any) (writeReply, error) {
	var reply writeReply
	reply.result, _ = rawReply.(string)
	if fields, _ := rawReply.([]any); len(fields) == 4 {
		reply.result, _ = fields[0].(string)
		replicaCount, _ := fields[1].(int64)
		incarnation, _ := fields[2].(string)
		reply.inspection = &inspection{replicaCount: int(replicaCount), incarnation: incarnation, isSettingsKnown: fields[3] == int64(1)}
	}
	if reply.result == "" {
		return writeReply{}, fmt.Errorf("%w: %T", errUnexpectedReply, rawReply)
	}
	return reply, nil
}
