package browser

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/transcript"
)

const (
	// searchTimeout bounds a scan. The page then shows the matches in the newest logs.
	searchTimeout = time.Minute
	// resultTimeout is how long a request waits for a search before it reports progress.
	resultTimeout = 500 * time.Millisecond
	// abandonTimeout is how long a search runs without a request once a newer one has started.
	abandonTimeout = 3 * time.Second
	// A result is reused for reuseFactor times the duration of its scan, so an open
	// page is current at a small fraction of the CPU.
	reuseFactor = 20

	maxSearches      = 8
	maxShownFailures = 5
)

type searchKey struct {
	prefix, text string
	limitPerLog  int
}

// A searchState is the progress or the result of a search.
type searchState struct {
	progress     transcript.Progress
	isDone       bool
	matches      []transcript.Match
	failures     []searchFailure // the first few
	failureCount int
	err          error
}

type searchFailure struct {
	logID string
	err   error
}

// A searchJob is one scan. The pool's mutex guards the fields after done.
type searchJob struct {
	cancel context.CancelFunc
	done   chan struct{}

	state       searchState
	previous    searchState // of the last scan for the same key, shown until this one is done
	requestedAt time.Time
	expiresAt   time.Time
}

// A searchPool runs searches in the background, so that a page can poll their progress.
type searchPool struct {
	set     *logset.Set[json.RawMessage]
	workers sync.WaitGroup

	mu       sync.Mutex
	jobs     map[searchKey]*searchJob
	newest   *searchJob
	isClosed bool
}

func newSearchPool(set *logset.Set[json.RawMessage]) *searchPool {
	return &searchPool{set: set, jobs: map[searchKey]*searchJob{}}
}

// getState starts or joins a search, and waits up to resultTimeout for its result.
func (p *searchPool) getState(ctx context.Context, key searchKey) searchState {
	job := p.getJob(key)
	if job == nil {
		return searchState{isDone: true, err: agentstorage.ErrClosed}
	}
	ctx, cancel := context.WithTimeout(ctx, resultTimeout)
	defer cancel()
	select {
	case <-job.done:
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !job.state.isDone && job.previous.isDone {
		return job.previous
	}
	return job.state
}

// getJob returns the current job for key, or nil if the pool is closed.
func (p *searchPool) getJob(key searchKey) *searchJob {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isClosed {
		return nil
	}
	now := time.Now()
	existing := p.jobs[key]
	if existing != nil && (!existing.state.isDone || now.Before(existing.expiresAt)) {
		existing.requestedAt = now
		return existing
	}
	ctx, cancel := context.WithCancel(context.Background())
	job := &searchJob{cancel: cancel, done: make(chan struct{}), requestedAt: now}
	if existing != nil && now.Sub(existing.requestedAt) < 2*abandonTimeout {
		job.previous = existing.state // a page is showing it
	}
	p.jobs[key] = job
	p.newest = job
	if len(p.jobs) > maxSearches {
		p.removeJob(slices.MinFunc(slices.Collect(maps.Keys(p.jobs)), func(a, b searchKey) int {
			return p.jobs[a].requestedAt.Compare(p.jobs[b].requestedAt)
		}))
	}
	p.workers.Go(func() { p.runJob(ctx, key, job) })
	return job
}

// removeJob cancels a job and forgets it. The caller holds p.mu.
func (p *searchPool) removeJob(key searchKey) {
	p.jobs[key].cancel()
	delete(p.jobs, key)
}

func (p *searchPool) runJob(ctx context.Context, key searchKey, job *searchJob) {
	defer close(job.done)
	defer job.cancel()
	startedAt := time.Now()
	matches, err := transcript.Search(ctx, p.set, transcript.Query{
		Prefix: key.prefix, Text: key.text, Limit: maxMatches, LimitPerLog: key.limitPerLog, Timeout: searchTimeout,
		OnProgress: func(progress transcript.Progress) {
			p.mu.Lock()
			defer p.mu.Unlock()
			job.state.progress = progress
			if job != p.newest && job == p.jobs[key] && time.Since(job.requestedAt) > abandonTimeout {
				p.removeJob(key)
			}
		},
		OnError: func(logID string, err error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			job.state.failureCount++
			if len(job.state.failures) < maxShownFailures {
				job.state.failures = append(job.state.failures, searchFailure{logID, err})
			}
		},
	})
	if ctx.Err() != nil {
		return // a request that is waiting reports progress, and its next poll starts again
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	job.state.isDone, job.state.matches, job.state.err = true, matches, err
	job.expiresAt = time.Now().Add(reuseFactor * time.Since(startedAt))
}

// close cancels every search and waits for it.
func (p *searchPool) close() {
	p.mu.Lock()
	p.isClosed = true
	for key := range p.jobs {
		p.removeJob(key)
	}
	p.mu.Unlock()
	p.workers.Wait()
}
