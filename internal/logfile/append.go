package logfile

import (
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

// DecideFunc is the callback of RawLog.Append.
type DecideFunc = func(agentstorage.Page) ([]json.RawMessage, error)

// An AppendCall is one call of RawLog.Append. It may take several transactions,
// since another program can change the log, or delete its directory, during one.
type AppendCall struct {
	From agentstorage.Cursor

	file       *File
	decide     DecideFunc
	isDecided  bool
	entries    []json.RawMessage
	decideErr  error
	retryCount int
}

// NewAppendCall starts a call with the arguments of RawLog.Append.
func (f *File) NewAppendCall(from agentstorage.Cursor, decide DecideFunc) AppendCall {
	return AppendCall{From: from, file: f, decide: decide}
}

// Decide calls the caller's function once, and repeats its result afterwards.
func (c *AppendCall) Decide(page agentstorage.Page) ([]json.RawMessage, error) {
	if !c.isDecided {
		c.entries, c.decideErr = c.decide(page)
		c.isDecided = true
	}
	return c.entries, c.decideErr
}

// IsDecided reports whether the caller's function has been called.
func (c *AppendCall) IsDecided() bool { return c.isDecided }

// CheckResult takes the error of a transaction. It reports whether to run another
// or else returns the call's error, which is decide's own if that failed.
func (c *AppendCall) CheckResult(err error) (shouldRetry bool, result error) {
	const maxRetries = 10
	if err == nil || c.decideErr != nil {
		return false, c.decideErr
	}
	// Once the lock file is deleted, another writer can create the log first.
	isDeleted := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist)
	isChanged := isDeleted || errors.Is(err, errChangedDuringWrite)
	c.retryCount++
	switch {
	case !isChanged || c.retryCount > maxRetries || errors.Is(err, agentstorage.ErrOutcomeUnknown):
		return false, c.file.WrapError("append", err)
	case c.isDecided && c.From != agentstorage.End:
		return false, c.file.WrapError("append", driver.ErrStaleCursor)
	}
	return true, nil
}
