package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
)

// A callError tells a model what is wrong and what to do next. It never suggests
// force, since a model would follow the suggestion.
type callError struct {
	message string
	cause   error
	// addDetails, if not nil, adds members to the result.
	addDetails func(object) object
}

func (e *callError) Error() string { return e.message }
func (e *callError) Unwrap() error { return e.cause }

func newCallError(cause error, format string, args ...any) *callError {
	return &callError{message: fmt.Sprintf(format, args...), cause: cause}
}

func invalidCallf(format string, args ...any) error {
	return newCallError(itemstore.ErrInvalid, format, args...)
}

func (s *Set) newOutputCapError(format string, args ...any) error {
	return newCallError(itemstore.ErrTooLarge, "The result would be over the limit of %d bytes. %s", s.outputCap, fmt.Sprintf(format, args...))
}

// remedies maps the store's errors to the next step. The first match applies.
var remedies = []struct {
	err    error
	remedy string
}{
	{agentstorage.ErrOutcomeUnknown, "Check with store_get or store_list whether the change was made before you repeat it."},
	{itemstore.ErrNotFound, "Find the right id with store_list."},
	{itemstore.ErrStale, "Nothing was changed. Read the item again with store_get, and decide anew."},
	{itemstore.ErrLeased, `If you claimed it, use store_update_if with your claim's token as "if.lease". Otherwise leave it to the agent that did.`},
	{itemstore.ErrBlocking, `Nothing was changed. store_list shows each item's "blockedBy".`},
	{itemstore.ErrNotClaimed, `"retry" is for an item that you took with store_claim. To postpone this one, set "notBefore".`},
	{itemstore.ErrTooLarge, "Send less, or split it over several items."},
	{itemstore.ErrInvalid, "Nothing was changed. Correct that and call again."},
	{itemstore.ErrReadOnly, "Only store_get and store_list work here."},
	{agentstorage.ErrLocked, "Nothing was changed. Repeat the call in a moment."},
	{context.Canceled, "Nothing was changed. Repeat the call if you still need it."},
	{context.DeadlineExceeded, "Nothing was changed. Repeat the call if you still need it."},
}

// toCallError adds the remedy to an error of the store.
func toCallError(err error) *callError {
	if converted, isConverted := errors.AsType[*callError](err); isConverted {
		return converted
	}
	remedy := "The fault is in the store, not in your arguments. If it happens again, tell the user."
	for _, entry := range remedies {
		if errors.Is(err, entry.err) {
			remedy = entry.remedy
			break
		}
	}
	// The store's message may quote an argument of any length.
	return newCallError(err, "%.600s. %s", err, remedy)
}

func (s *Set) buildFailure(err error) Result {
	failure := toCallError(err)
	failure.message = strings.ToValidUTF8(failure.message, "\uFFFD")
	result := s.newResult(false)
	if failure.addDetails != nil {
		result = failure.addDetails(result)
	}
	return Result{JSON: result.addString("error", failure.message).close(), Err: failure}
}

// isMismatch reports whether a change failed because its item is missing or fails a condition.
func isMismatch(err error) bool {
	return errors.Is(err, itemstore.ErrStale) || errors.Is(err, itemstore.ErrNotFound)
}
