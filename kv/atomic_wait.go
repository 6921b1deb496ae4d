package kv

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// Polling bounds the delay when a notification is lost, or Apeira wrote. The
// interval grows with the number of logs, which bounds the cost of polling.
const (
	pollInterval       = 500 * time.Millisecond
	pollIntervalPerLog = time.Millisecond
	// logsPerPoll is how many logs one Get checks.
	logsPerPoll = 256
)

func (e *atomicEngine) wait(ctx context.Context, at agentstorage.Cursor) error {
	notified, stopWatching := e.backend.Watch(e.prefix)
	defer stopWatching()
	s, b, err := e.startScan(ctx, at, 1)
	if len(b.entries) > 0 || errors.Is(err, agentstorage.ErrConflict) {
		return nil
	}
	if err != nil {
		return e.wrapError("read", err)
	}
	polled, stopPolling := e.startPolling(s.view)
	defer stopPolling()
	select {
	case <-notified:
	case <-polled:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// A pollTarget is a log as a waiter last saw it.
type pollTarget struct {
	stateKey, headKey, segmentKey string
	state, head                   string
	segmentSize                   int
}

type pollSignal struct {
	changed     chan struct{}
	waiterCount int
}

// A poller checks all the logs of a backend that have waiters, in one loop.
type poller struct {
	backend Atomic
	signals map[pollTarget]*pollSignal // guarded by pollers
	cancel  context.CancelFunc
}

// pollers holds those that have waiters.
var pollers = struct {
	sync.Mutex
	byBackend map[Backend]*poller
}{byBackend: map[Backend]*poller{}}

// startPolling returns a channel that is closed once the log differs from v,
// or cannot be read. Call stop once.
func (e *atomicEngine) startPolling(v *view) (changed <-chan struct{}, stop func()) {
	target := pollTarget{
		stateKey: e.stateKey, headKey: e.headKey, segmentKey: e.segmentKey(v.lastSegmentNumber()),
		state: string(v.statePart.Data), head: string(v.headPart.Data), segmentSize: v.lastSegment.Size,
	}
	pollers.Lock()
	defer pollers.Unlock()
	// A backend that is not comparable has no key, and so shares no poller.
	key := e.lockID.backend
	p := pollers.byBackend[key]
	if p == nil {
		ctx, cancel := context.WithCancel(context.Background())
		p = &poller{backend: e.backend, signals: map[pollTarget]*pollSignal{}, cancel: cancel}
		go p.run(ctx)
	}
	if key != nil {
		pollers.byBackend[key] = p
	}
	signal := p.signals[target]
	if signal == nil {
		signal = &pollSignal{changed: make(chan struct{})}
		p.signals[target] = signal
	}
	signal.waiterCount++
	return signal.changed, func() {
		pollers.Lock()
		defer pollers.Unlock()
		signal.waiterCount--
		if signal.waiterCount == 0 && p.signals[target] == signal {
			delete(p.signals, target)
		}
		if len(p.signals) > 0 {
			return
		}
		p.cancel()
		if pollers.byBackend[key] == p {
			delete(pollers.byBackend, key)
		}
	}
}

func (p *poller) run(ctx context.Context) {
	for interval := pollInterval; syncutil.Sleep(ctx, interval) == nil; {
		pollers.Lock()
		targets := slices.Collect(maps.Keys(p.signals))
		pollers.Unlock()
		for group := range slices.Chunk(targets, logsPerPoll) {
			p.pollTargets(ctx, group)
		}
		interval = pollInterval + time.Duration(len(targets))*pollIntervalPerLog
	}
}

func (p *poller) pollTargets(ctx context.Context, targets []pollTarget) {
	spans := make([]Span, 0, 3*len(targets))
	for _, target := range targets {
		spans = append(spans, Span{Key: target.stateKey}, Span{Key: target.headKey}, Span{target.segmentKey, SizeOnly})
	}
	// After an error every waiter reads its log, and so gets an error of its own.
	parts, err := p.backend.Get(ctx, spans, 0)
	pollers.Lock()
	defer pollers.Unlock()
	for i, target := range targets {
		isUnchanged := err == nil && string(parts[3*i].Data) == target.state &&
			string(parts[3*i+1].Data) == target.head && parts[3*i+2].Size == target.segmentSize
		if signal := p.signals[target]; signal != nil && !isUnchanged {
			close(signal.changed)
			delete(p.signals, target)
		}
	}
}
