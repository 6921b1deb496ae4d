package boltkv

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
	"github.com/agentstorage/agentstorage/kv/internal/wake"
)

const (
	// maxCommitSize is the size at which a transaction takes no more writes.
	maxCommitSize = 4 << 20
	// maxKeySize fits bbolt's limit even if every byte of a key is escaped.
	maxKeySize = 16_000
)

// followers is shared by all backends, since two may be on one database.
var followers wake.Hub

// GetItem implements [kv.Backend].
func (b *Backend) GetItem(ctx context.Context, key string) ([]byte, bool, error) {
	parts, err := b.Get(ctx, []kv.Span{{Key: key}}, 0)
	if err != nil {
		return nil, false, err
	}
	return parts[0].Data, parts[0].Found, nil
}

// SetItem implements [kv.Backend].
func (b *Backend) SetItem(ctx context.Context, key string, value []byte) error {
	_, err := b.Write(ctx, kv.Write{Ops: []kv.Op{{Key: key, Value: value}}})
	return err
}

// RemoveItem implements [kv.Backend].
func (b *Backend) RemoveItem(ctx context.Context, key string) error {
	_, err := b.Write(ctx, kv.Write{Ops: []kv.Op{{Kind: kv.Remove, Key: key}}})
	return err
}

// Get implements [kv.Atomic].
func (b *Backend) Get(ctx context.Context, spans []kv.Span, limit int) ([]kv.Part, error) {
	parts := make([]kv.Part, 0, len(spans))
	err := b.runReadTx(ctx, func(s *valueStore) error {
		byteCount := 0
		for _, span := range spans {
			part, err := s.getValue(span.Key, span.From)
			if err != nil {
				return err
			}
			parts = append(parts, part)
			byteCount += len(part.Data)
			if limit > 0 && byteCount >= limit {
				break
			}
		}
		return nil
	})
	if err != nil {
		return nil, b.wrapError(err)
	}
	return parts, nil
}

// List implements [kv.Atomic].
func (b *Backend) List(ctx context.Context, index, prefix string) ([]string, error) {
	return b.ListRange(ctx, index, prefix, "", math.MaxInt)
}

// ListRange implements [kv.RangeLister].
func (b *Backend) ListRange(ctx context.Context, index, prefix, after string, limit int) ([]string, error) {
	start := prefix
	if after != "" {
		start = max(prefix, after+"\x00")
	}
	var names []string
	err := b.runReadTx(ctx, func(s *valueStore) error {
		bucket := s.tx.Bucket(indexBucket)
		if bucket == nil {
			return nil
		}
		indexKey := encodeKey(index)
		keyPrefix := slices.Concat(indexKey, []byte(prefix))
		cursor := bucket.Cursor()
		key, _ := cursor.Seek(slices.Concat(indexKey, []byte(start)))
		for len(names) < limit && bytes.HasPrefix(key, keyPrefix) {
			names = append(names, string(key[len(indexKey):]))
			key, _ = cursor.Next()
		}
		return nil
	})
	if err != nil {
		return nil, b.wrapError(err)
	}
	return names, nil
}

// Watch implements [kv.Atomic].
func (b *Backend) Watch(log string) (<-chan struct{}, func()) { return followers.Watch(log) }

// A writeRequest is one caller's part of a group commit.
type writeRequest struct {
	kv.Write
	isApplied bool
	err       error
}

// Write implements [kv.Atomic].
func (b *Backend) Write(ctx context.Context, write kv.Write) (bool, error) {
	byteCount := 0
	for _, op := range write.Ops {
		if len(op.Key) > maxKeySize {
			return false, base.Invalidf("a key must have at most %d bytes, got %d", maxKeySize, len(op.Key))
		}
		byteCount += len(op.Value)
	}
	request := &writeRequest{Write: write}
	err := b.runWithLockTimeout(ctx, write.LockTimeout, func(ctx context.Context) error {
		return b.commits.Do(ctx, request, byteCount)
	})
	if err != nil {
		return false, b.wrapError(err)
	}
	if request.isApplied {
		followers.Wake(write.Log)
	}
	return request.isApplied, b.wrapError(request.err)
}

// commitRequests is the [group.Commit].
func (b *Backend) commitRequests(ctx context.Context, take func() []*writeRequest) error {
	var readerWait time.Duration
	err := b.runWriteTx(ctx, func(s *valueStore) (shouldCommit bool, err error) {
		for _, request := range take() {
			// Corruption that one request's checks meet fails no other request.
			request.err = recoverFaults(func() (err error) {
				request.isApplied, err = s.evaluateChecks(request.If)
				return err
			})
			if !request.isApplied {
				continue
			}
			if err := s.applyWrite(request.Write); err != nil {
				return false, err
			}
			shouldCommit = true
		}
		wasPending := b.isErasurePending.Swap(s.isErasurePending())
		if !wasPending { // or else one long reader would delay every write
			readerWait = maxReaderWait
		}
		return shouldCommit, nil
	})
	if errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		b.isErasurePending.Store(false) // the previous commit's pages may be needed until another commit succeeds
	}
	if err != nil {
		return err
	}
	// The writes have committed, so a failed erasure is not their error. The next
	// commit tries again, and Close reports it.
	_ = b.eraseFreePages(ctx, readerWait)
	return nil
}

func (s *valueStore) evaluateChecks(checks []kv.Check) (bool, error) {
	for _, check := range checks {
		from := kv.SizeOnly
		if len(check.Value) > 0 {
			from = 0
		}
		part, err := s.getValue(check.Key, from)
		if err != nil || !check.Holds(part) {
			return false, err
		}
	}
	return true, nil
}

func (s *valueStore) applyWrite(write kv.Write) error {
	if err := s.openBuckets(); err != nil {
		return err
	}
	for _, op := range write.Ops {
		if err := s.applyOp(op); err != nil {
			return err
		}
	}
	if write.Index == "" {
		return nil
	}
	index, err := s.tx.CreateBucketIfNotExists(indexBucket)
	key := append(encodeKey(write.Index), write.Name...)
	switch {
	case err != nil:
		return err
	case write.Drop:
		return index.Delete(key)
	case index.Get(key) == nil:
		return index.Put(key, []byte{1})
	}
	return nil
}

func (s *valueStore) applyOp(op kv.Op) error {
	if op.Kind == kv.Patch {
		return s.putPiece(op.Key, op.Offset, op.Value)
	}
	existed, err := s.removeValue(op.Key)
	if err == nil && existed && (op.Kind == kv.Remove || holdsLogContent(op.Key)) {
		err = s.requestErasure()
	}
	switch {
	case err != nil:
		return err
	case op.Kind == kv.Set:
		return s.putPiece(op.Key, 0, op.Value)
	case op.Kind == kv.Move:
		return s.moveValue(op.Source, op.Key)
	}
	return nil
}

// holdsLogContent reports whether key has a log's entries or metadata, as
// opposed to the bookkeeping that appends overwrite.
func holdsLogContent(key string) bool {
	isNumbered := strings.TrimRight(key, "0123456789") != key
	return isNumbered && layout.GetLogPrefix(key) != key || strings.HasSuffix(key, layout.Metadata)
}
