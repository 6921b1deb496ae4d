package rediskv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

const (
	// turnTTL is that of turn.lua: how long a dead writer delays the others.
	turnTTL = 500 * time.Millisecond
	// maxPollDuration is how long a writer without a token polls before it joins
	// the queue. If such writers always joined, the queue would never empty.
	maxPollDuration = 50 * time.Millisecond
)

// A turn is one writer's use of a log's advisory lock; see turn.lua.
type turn struct {
	backend              *Backend
	keyPrefix, logPrefix string
	token                string
	timeout              time.Duration

	waitStart time.Time
	backoff   syncutil.Backoff
}

func (t turn) withToken(token string) *turn {
	t.token = token
	return &t
}

func (s server) AcquireTurn(ctx context.Context, log layout.Log, token string) (hasWaited bool, err error) {
	k, err := s.getKeyspace(ctx)
	if err != nil {
		return false, err
	}
	t := turn{backend: s.Backend, keyPrefix: k.getHashTag(log.Prefix) + log.Prefix, logPrefix: log.Prefix, token: token, timeout: log.LockTimeout}
	isHeld, err := t.request(ctx)
	if err == nil && !isHeld {
		err = t.waitForGrant(ctx)
	}
	if err != nil {
		t.releaseInBackground(ctx)
	}
	return !isHeld, err
}

func (t *turn) newCall(action string) []any {
	return append(turnScript.newCall(1, 2), t.keyPrefix+layout.Turn, action, t.token)
}

// request takes the turn if it is free, and otherwise joins the queue.
func (t *turn) request(ctx context.Context) (isHeld bool, err error) {
	replies, err := t.backend.runScripts(ctx, turnScript, t.newCall("request"))
	return err == nil && replies[0] == int64(1), err
}

func (t *turn) release(ctx context.Context) error {
	call := t.newCall("release")
	_, err := awaitResult(ctx, noGracePeriod, func(ctx context.Context) (any, error) { return t.backend.sendScript(ctx, turnScript, call) })
	return translateError(err)
}

// releaseInBackground releases the turn in the background, for a caller that has failed.
func (t *turn) releaseInBackground(ctx context.Context) {
	if t.token == "" {
		return
	}
	abandoned := t.withToken(t.token)
	go func() { _ = abandoned.release(context.WithoutCancel(ctx)) }() // on failure the turn expires
}

// getRemainingTime returns what is left of the timeout, or ErrLocked.
func (t *turn) getRemainingTime() (time.Duration, error) {
	if t.waitStart.IsZero() {
		t.waitStart = time.Now()
		t.backoff = syncutil.Backoff{Initial: time.Millisecond, Max: 8 * time.Millisecond}
	}
	remaining := t.timeout - time.Since(t.waitStart)
	if remaining <= 0 {
		return 0, fmt.Errorf("%w: prefix %q not acquired within LockTimeout (%v)", agentstorage.ErrLocked, t.logPrefix, t.timeout)
	}
	return remaining, nil
}

// waitForGrant returns when the token, which is in the queue, holds the turn.
func (t *turn) waitForGrant(ctx context.Context) error {
	for {
		remaining, err := t.getRemainingTime()
		if err != nil {
			return err
		}
		// A timeout of 0 would mean none.
		seconds := fmt.Sprintf("%.3f", max(min(remaining, turnTTL), 2*time.Millisecond).Seconds())
		key := t.keyPrefix + layout.Grant + t.token
		_, err = awaitResult(ctx, noGracePeriod, func(ctx context.Context) (any, error) {
			return t.backend.sendCommand(ctx, "blpop", key, seconds)
		})
		if err == nil {
			return nil
		}
		if !errors.Is(err, redis.Nil) {
			// The next request reports the error, or else this loop polls.
			if err := t.backoff.Wait(ctx); err != nil {
				return err
			}
		}
		isHeld, err := t.request(ctx)
		if isHeld || err != nil {
			return err
		}
	}
}

// waitWhileBlocked returns when a write that another's turn has blocked should
// be sent again.
func (t *turn) waitWhileBlocked(ctx context.Context) error {
	_, err := t.getRemainingTime()
	switch {
	case t.token != "":
		if err == nil {
			err = t.waitForGrant(ctx)
		}
		if err != nil {
			t.releaseInBackground(ctx)
		}
		return err
	case err != nil:
		return err
	case time.Since(t.waitStart) > maxPollDuration:
		t.token = rand.Text()
		return nil
	}
	return t.backoff.Wait(ctx)
}
