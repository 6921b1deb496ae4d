package rediskv

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// SetItem implements [kv.Backend].
func (b *Backend) SetItem(ctx context.Context, key string, value []byte) error {
	_, err := b.Write(ctx, kv.Write{Log: layout.GetLogPrefix(key), Ops: []kv.Op{{Kind: kv.Set, Key: key, Value: value}}})
	return err
}

// RemoveItem implements [kv.Backend].
func (b *Backend) RemoveItem(ctx context.Context, key string) error {
	_, err := b.Write(ctx, kv.Write{Log: layout.GetLogPrefix(key), Ops: []kv.Op{{Kind: kv.Remove, Key: key}}})
	return err
}

var opNames = [...]string{kv.Set: "set", kv.Patch: "patch", kv.Move: "move", kv.Remove: "remove"}

// Write implements [kv.Atomic].
func (b *Backend) Write(ctx context.Context, w kv.Write) (bool, error) {
	c, err := b.newCommit(ctx, writeScript, w.Log, w.LockTimeout)
	if err != nil {
		return false, err
	}
	if w.Turn != "" && len(w.If) == 0 && len(w.Ops) == 0 && w.Index == "" {
		err := c.turn.withToken(w.Turn).release(ctx)
		return err == nil, err
	}
	if err := b.validateValueSizes(ctx, c.keyPrefix+layout.Head, w.Ops); err != nil {
		return false, err
	}
	c.turn.token = w.Turn
	c.addFlag("keepTurn", w.Turn != "")
	c.addFlag("indexed", w.Index != "")
	c.addFlag("staged", w.Staged)
	c.addFlag("drop", w.Drop)
	c.isRemoval = w.Drop
	c.keys, c.args = encodeWrite(c.hashTag, w)
	isCommitted, _, err := c.run(ctx)
	return isCommitted, err
}

// encodeWrite returns the keys and arguments of write.lua.
func encodeWrite(tag string, w kv.Write) (keys, args []any) {
	keys = make([]any, 0, 1+len(w.If)+len(w.Ops))
	args = append(make([]any, 0, 3+2*len(w.If)+3*len(w.Ops)), w.Name, len(w.If), len(w.Ops))
	if w.Index != "" {
		keys = append(keys, tag+w.Index)
	}
	for _, check := range w.If {
		size := check.Size
		if !check.Found {
			size = -1
		}
		keys = append(keys, tag+check.Key)
		args = append(args, size, check.Value)
	}
	// A full server refuses a script's first write if that needs memory, and no
	// later one. Removals come first, so that a log can always be made smaller.
	for _, isRemoval := range []bool{true, false} {
		for _, op := range w.Ops {
			if (op.Kind == kv.Remove) != isRemoval {
				continue
			}
			keys = append(keys, tag+op.Key)
			args = append(args, opNames[op.Kind], op.Offset, op.Value)
			if op.Kind == kv.Move {
				keys = append(keys, tag+op.Source)
			}
		}
	}
	return keys, args
}

// validateValueSizes refuses a value over proto-max-bulk-len, on which the
// server would close the connection as if the reply had been lost. CONFIG is
// often forbidden, but GETBIT applies the same limit to its offset.
func (b *Backend) validateValueSizes(ctx context.Context, probeKey string, ops []kv.Op) error {
	const lowestLimit = 1 << 20
	size := 0
	for _, op := range ops {
		size = max(size, op.Offset+len(op.Value))
	}
	if size <= lowestLimit {
		return nil
	}
	_, err := b.runWithRetry(ctx, func(ctx context.Context) (any, error) {
		return b.sendCommand(ctx, "getbit", probeKey, int64(size-1)*8)
	})
	if isServerError(err) && strings.Contains(err.Error(), "out of range") {
		return fmt.Errorf("%w: the entry needs a value of %d bytes, which is over the Redis server's proto-max-bulk-len; "+
			"raise that setting, or keep large content elsewhere", agentstorage.ErrTooLarge, size)
	}
	return nil // any other error recurs in the write
}

func (s server) Extend(ctx context.Context, log layout.Log, e layout.Extension) (isCommitted bool, record []byte, err error) {
	c, err := s.newCommit(ctx, extendScript, log.Prefix, log.LockTimeout)
	if err != nil {
		return false, nil, err
	}
	// The server spends time on each argument, so those seldom used share one.
	rebaseArgs := strconv.AppendUint(make([]byte, 0, 48), e.SumShift, 10)
	rebaseArgs = strconv.AppendInt(append(rebaseArgs, ' '), int64(e.MaxCount), 10)
	rebaseArgs = strconv.AppendInt(append(rebaseArgs, ' '), int64(e.MaxSize), 10)
	rebaseArgs = append(append(rebaseArgs, ' '), e.Incarnation...)
	c.keys = append(make([]any, 0, 4), c.keyPrefix+layout.State, c.keyPrefix+layout.Head, layout.Segment(c.keyPrefix, e.Segment))
	c.args = append(make([]any, 0, 7), e.From, e.To, e.Segment, e.Offset, e.Text, rebaseArgs)
	if log.Index != "" {
		c.keys = append(c.keys, c.hashTag+log.Index)
		c.args = append(c.args, log.Name)
	}
	return c.run(ctx)
}
