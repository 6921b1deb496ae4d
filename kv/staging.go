package kv

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

const (
	// A replacement stages its closed segments when they pass either limit.
	maxBufferedBytes    = 4 << 20
	maxBufferedSegments = 1024
	// stagingIdleTimeout is how long the owner of the staging keys may stage
	// nothing before another replacement takes them over.
	stagingIdleTimeout = 5 * time.Second
	// stagingRenewalInterval is well within the expiry that Write.Staged allows.
	stagingRenewalInterval = 10 * time.Minute
)

var errStagingLost = fmt.Errorf("%w: another rewrite has superseded this one; read the log again", agentstorage.ErrConflict)

// staging is the part of a replacement that waits in the backend.
//
// One replacement at a time owns the staging keys. Their marker holds
// "<owner>.<progress> <count>", where count bounds the staged keys that exist,
// so that whoever takes over from a dead owner can remove them.
type staging struct {
	owner       string // empty until the keys are acquired
	stagedSizes []int
	renewalTime time.Time
	// closedBytes is the size of the first closedCount chunks.
	closedBytes, closedCount int
}

func (s *staging) hasStaged() bool { return s.owner != "" }

func (s *staging) isOwnerOf(marker Part) bool {
	return bytes.HasPrefix(marker.Data, []byte(s.owner+"."))
}

// newMarker returns the marker that succeeds previous once stagedCount segments are staged.
func (s *staging) newMarker(previous Part, stagedCount int) []byte {
	return fmt.Appendf(nil, "%s.%d %d", s.owner, stagedCount, max(parseStagedKeyCount(previous), stagedCount))
}

func parseStagedKeyCount(marker Part) int {
	_, digits, _ := bytes.Cut(marker.Data, []byte(" "))
	count, err := strconv.ParseUint(string(digits), 10, 24)
	if err != nil {
		return 0
	}
	return int(count)
}

// stageIfFull moves the closed segments to the backend if they pass a limit.
func (r *replacement) stageIfFull(ctx context.Context) error {
	for r.closedCount < len(r.chunks)-1 {
		r.closedBytes += len(r.chunks[r.closedCount].text)
		r.closedCount++
	}
	if r.closedBytes < maxBufferedBytes && r.closedCount < maxBufferedSegments {
		return nil
	}
	if !r.hasStaged() {
		if err := r.acquireStagingKeys(ctx); err != nil {
			return err
		}
	}
	return r.log.runWrite(ctx, func(*writeSession) (bool, error) { return true, r.stageClosedSegments(ctx) })
}

// acquireStagingKeys waits for a replacement that is making progress. Without
// the wait, concurrent compactions abort each other and none commits.
func (r *replacement) acquireStagingKeys(ctx context.Context) error {
	l := r.log
	start := time.Now()
	backoff := syncutil.Backoff{Initial: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	var markerTimer idleTimer
	for {
		readTime := time.Now()
		marker, err := l.runRead(ctx, func() (Part, error) { return l.getValue(ctx, l.stagingKey) })
		if err != nil {
			return err
		}
		if !marker.Found || markerTimer.measureIdleTime(marker.Data, readTime) >= min(stagingIdleTimeout, l.lockTimeout/2) {
			isAcquired, err := r.tryAcquireStagingKeys(ctx, marker)
			if isAcquired || err != nil {
				return err
			}
		}
		if time.Since(start) > l.lockTimeout {
			return l.newLockTimeoutError()
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (r *replacement) tryAcquireStagingKeys(ctx context.Context, marker Part) (isAcquired bool, err error) {
	l := r.log
	if !r.edit.Clear {
		// The previous owner may have committed, and then nothing need be sent.
		if _, err := r.verifyCursor(ctx); err != nil {
			return false, err
		}
	}
	r.owner = rand.Text()
	r.renewalTime = time.Now()
	var w Write
	w.requireUnchanged(l.stagingKey, marker)
	w.addSet(l.stagingKey, r.newMarker(marker, 0))
	err = l.runWrite(ctx, func(*writeSession) (_ bool, err error) {
		isAcquired, err = l.engine.commitStaging(ctx, w)
		return true, err
	})
	return isAcquired, markNotCommitted(err)
}

func (r *replacement) stageClosedSegments(ctx context.Context) error {
	l := r.log
	marker, err := l.getValue(ctx, l.stagingKey)
	if err != nil {
		return err
	}
	if !r.isOwnerOf(marker) {
		return errStagingLost
	}
	var w Write
	w.requireUnchanged(l.stagingKey, marker)
	if time.Since(r.renewalTime) > stagingRenewalInterval {
		r.renewalTime = time.Now()
		for i, size := range r.stagedSizes {
			w.requireUnchanged(layout.StagedSegment(l.prefix, i+1), Part{Found: true, Size: size})
		}
	}
	w.addSet(l.stagingKey, r.newMarker(marker, len(r.stagedSizes)+r.closedCount))
	for _, c := range r.chunks[:r.closedCount] {
		r.stagedSizes = append(r.stagedSizes, len(c.text)+1)
		w.addSet(layout.StagedSegment(l.prefix, len(r.stagedSizes)), c.withClosingBracket())
	}
	isCommitted, err := l.engine.commitStaging(ctx, w)
	if err != nil {
		return markNotCommitted(err)
	}
	if !isCommitted {
		return errStagingLost
	}
	r.chunks = slices.Clone(r.chunks[r.closedCount:])
	r.closedBytes, r.closedCount = 0, 0
	return nil
}

// verifyStagedSegments fails if a staged segment is gone, since a retry of the
// commit could then never succeed.
func (r *replacement) verifyStagedSegments(ctx context.Context) error {
	if !r.hasStaged() {
		return nil
	}
	spans := []Span{{Key: r.log.stagingKey}}
	for i := range r.stagedSizes {
		spans = append(spans, Span{layout.StagedSegment(r.log.prefix, i+1), SizeOnly})
	}
	parts, err := r.log.engine.get(ctx, spans, 0)
	if err != nil {
		return err
	}
	if !r.isOwnerOf(parts[0]) {
		return errStagingLost
	}
	for i, size := range r.stagedSizes {
		if parts[i+1].Size != size {
			return fmt.Errorf("the staged segment %s was evicted or has expired; try again", spans[i+1].Key)
		}
	}
	return nil
}

// discardStagedSegments cleans up after a failed replacement. If that fails
// too, the next replacement or removal of the log does it.
func (r *replacement) discardStagedSegments(ctx context.Context) {
	if !r.hasStaged() {
		return
	}
	const timeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	l := r.log
	_ = l.runWrite(ctx, func(*writeSession) (bool, error) {
		marker, err := l.getValue(ctx, l.stagingKey)
		if err != nil || !r.isOwnerOf(marker) {
			return true, err
		}
		var w Write
		obsoleteKeys{stagingMarker: marker}.addRemovals(&w, l, 0)
		_, err = l.engine.commitStaging(ctx, w)
		return true, err
	})
}
