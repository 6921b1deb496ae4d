package kv

import (
	"context"
	"slices"

	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// obsoleteKeys are the keys with entries that a replacement or a removal deletes.
type obsoleteKeys struct {
	segmentKeys   []string
	stagingMarker Part
}

// findObsoleteKeys finds the segments above keptCount, even if the head is lost
// or a failed call has left some above it.
func (l *log) findObsoleteKeys(ctx context.Context, v *view, keptCount int) (obsoleteKeys, error) {
	const (
		// maxGap is the run of missing segments after which a head is taken to be corrupt.
		maxGap = 10_000
		// probeCount is how many segments one Get looks for.
		probeCount = 1024
	)
	marker, err := l.getValue(ctx, l.stagingKey)
	if err != nil {
		return obsoleteKeys{}, err
	}
	obsolete := obsoleteKeys{stagingMarker: marker}
	recordedHead := max(v.head, v.End.Segment)
	highestFound := keptCount
	for first := keptCount + 1; ; {
		last := max(highestFound+1, min(recordedHead+1, highestFound+maxGap))
		if first > last {
			return obsolete, nil
		}
		var spans []Span
		for number := first; number <= min(last, first+probeCount-1); number++ {
			spans = append(spans, Span{l.segmentKey(number), SizeOnly})
		}
		parts, err := l.engine.get(ctx, spans, 0)
		if err != nil {
			return obsoleteKeys{}, err
		}
		for i, part := range parts {
			if part.Found {
				obsolete.segmentKeys = append(obsolete.segmentKeys, spans[i].Key)
				highestFound = first + i
			}
		}
		first += len(parts)
	}
}

// addRemovals makes w remove the keys, except the first movedCount staged
// segments. The highest go first, so that after a failure the rest are found.
func (o obsoleteKeys) addRemovals(w *Write, l *log, movedCount int) {
	w.requireUnchanged(l.stagingKey, o.stagingMarker)
	for _, key := range slices.Backward(o.segmentKeys) {
		w.addRemove(key)
	}
	for number := parseStagedKeyCount(o.stagingMarker); number > movedCount; number-- {
		w.addRemove(layout.StagedSegment(l.prefix, number))
	}
	if o.stagingMarker.Found {
		w.addRemove(l.stagingKey)
	}
}
