package project

import "errors"

// Errors to test for with [errors.Is]. An invalid name, option or agent file is
// itemstore.ErrInvalid.
var (
	// ErrNoStore reports a store that does not exist, or an agent file that names none.
	ErrNoStore = errors.New("no such store")
	// ErrBackend reports a store whose location is not the one requested.
	ErrBackend = errors.New("the backends disagree")
	// ErrWorktree reports a store that was written both in a linked git worktree
	// and in the main one. [Worktree] selects one copy.
	ErrWorktree = errors.New("the worktrees disagree")
)
