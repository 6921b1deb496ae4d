package rediskv

import (
	"crypto/rand"
	"sync"
	"time"
)

// A writer has one write in flight at a time, and one receipt in each log.
type writer struct {
	id string
	// sequence rises with each write. It is about the time in microseconds, by
	// which old receipts are deleted, and always has 16 digits.
	sequence int64
}

func newWriter() writer { return writer{id: rand.Text()[:16]}.withNextSequence() }

func (w writer) withNextSequence() writer {
	const minSequence = 1e15
	w.sequence = max(w.sequence+1, time.Now().UnixMicro(), minSequence)
	return w
}

// A writerPool reuses writers, which keeps a log's receipts few.
type writerPool struct {
	mu   sync.Mutex
	idle []writer
}

func (p *writerPool) acquire() writer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return newWriter()
	}
	w := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return w.withNextSequence()
}

func (p *writerPool) release(w writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
}
