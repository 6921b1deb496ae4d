package transcript

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
)

const (
	// maxWindowAttempts bounds the retries on a log that is replaced during the read.
	maxWindowAttempts = 5
	// maxSkippedEntries bounds a search for the next message among other entries.
	maxSkippedEntries = 64
	// headPageSize is the bytes to read at a time from the start of a log.
	headPageSize = 2 << 10
)

// A Budget limits the result of [Window].
type Budget struct {
	// MaxTokens is the most tokens in all entries together. It must be positive.
	MaxTokens int
	// CountTokens returns the tokens of one entry. The default is a quarter of
	// its bytes, rounded up. It must not modify entry.
	CountTokens func(entry json.RawMessage) int
	// StartWithUser makes the entries after the system messages start with a
	// user's message. Gemini requires that before a function call.
	StartWithUser bool
}

// Window returns the leading system messages of log, followed by the newest
// entries that fit in budget. Its cost depends on budget, not on the log's length.
//
// It never separates a tool result from its call, a reasoning item from what
// follows it, or the entries of one message, since providers refuse such a
// history. The result therefore starts after any tool result whose call is not
// in the log. If the system messages and the newest inseparable group of entries
// exceed the budget, the error matches [agentstorage.ErrTooLarge].
func Window[T any](ctx context.Context, log agentstorage.Log[T], budget Budget) ([]T, error) {
	if budget.MaxTokens <= 0 {
		return nil, base.Invalidf("Budget.MaxTokens must be > 0, got %d", budget.MaxTokens)
	}
	if budget.CountTokens == nil {
		budget.CountTokens = func(entry json.RawMessage) int { return (len(entry) + 3) / 4 }
	}
	entries, err := selectWindow(ctx, log.Raw(), budget)
	for attempt := 1; attempt < maxWindowAttempts && errors.Is(err, agentstorage.ErrConflict); attempt++ {
		entries, err = selectWindow(ctx, log.Raw(), budget)
	}
	if err != nil {
		return nil, err
	}

	decoder := codec.For[T]()
	items := make([]T, len(entries))
	for i, entry := range entries {
		if err := decoder.Decode(entry.raw, &items[i], math.MaxInt); err != nil {
			return nil, entry.locateError(err)
		}
	}
	return items, nil
}

func selectWindow(ctx context.Context, raw agentstorage.RawLog, budget Budget) ([]*parsedEntry, error) {
	head, err := readHead(ctx, raw, budget)
	if err != nil {
		return nil, err
	}
	tail, err := newReverseReader(raw, head.entryCount)
	if err != nil {
		return nil, err
	}
	newest, err := selectNewest(ctx, tail, budget, head.tokenCount)
	if err != nil {
		return nil, err
	}
	// The head's cursor is stale if the log was replaced between the two reads.
	if _, _, err := tail.log.Before(ctx, head.end, 1); err != nil {
		return nil, err
	}
	return append(head.systemMessages, newest...), nil
}

// A logHead is the leading system messages of a log.
type logHead struct {
	systemMessages []*parsedEntry
	tokenCount     int
	entryCount     int                 // through the last system message
	end            agentstorage.Cursor // of the last page read
}

func readHead(ctx context.Context, raw agentstorage.RawLog, budget Budget) (logHead, error) {
	var head logHead
	for readCount := 0; ; {
		page, err := raw.Next(ctx, head.end, headPageSize)
		if err != nil {
			return head, err
		}
		head.end = page.End
		for i := range page.Entries {
			readCount++
			entry := &parsedEntry{raw: page.Entries[i], index: i, locate: page.Locate}
			message := entry.getMessage()
			if message == nil && readCount-head.entryCount <= maxSkippedEntries {
				continue
			}
			if message == nil || message.Role != RoleSystem {
				return head, nil
			}
			head.systemMessages = append(head.systemMessages, entry)
			head.entryCount = readCount
			head.tokenCount += budget.CountTokens(entry.raw)
			if head.tokenCount > budget.MaxTokens {
				return head, fmt.Errorf("%w: the leading system messages need at least %d tokens, and Budget.MaxTokens is %d",
					agentstorage.ErrTooLarge, head.tokenCount, budget.MaxTokens)
			}
		}
		if page.More == nil {
			return head, nil
		}
	}
}

// selectNewest returns the longest valid suffix of the log that fits, oldest first.
func selectNewest(ctx context.Context, tail *reverseReader, budget Budget, tokenCount int) ([]*parsedEntry, error) {
	var (
		unpaired      = unpairedResults{ids: map[string]bool{}, countsByName: map[string]int{}}
		isValidStart  = !budget.StartWithUser // whether a window may start at the current entry
		selectedCount int
	)
	for distance := 0; ; distance++ {
		entry, err := tail.getEntry(ctx, distance)
		if err != nil {
			return nil, err
		}
		if entry == nil {
			if selectedCount == 0 && distance > 0 {
				return nil, newNoValidStartError(unpaired)
			}
			break
		}
		tokenCount += budget.CountTokens(entry.raw)
		if tokenCount > budget.MaxTokens {
			if selectedCount == 0 {
				return nil, fmt.Errorf("%w: the system messages and the newest inseparable entries need at least %d tokens, and Budget.MaxTokens is %d",
					agentstorage.ErrTooLarge, tokenCount, budget.MaxTokens)
			}
			break
		}
		if message := entry.getMessage(); message != nil {
			unpaired.addMessage(message)
			previous, err := tail.findMessageBefore(ctx, distance)
			if err != nil {
				return nil, err
			}
			isValidStart = unpaired.isEmpty() && !isContinuation(previous, message) &&
				(!budget.StartWithUser || message.Role == RoleUser)
		}
		if isValidStart {
			selectedCount = distance + 1
		}
	}
	selected := tail.entries[:selectedCount]
	slices.Reverse(selected)
	return selected, nil
}

func newNoValidStartError(unpaired unpairedResults) error {
	if unpaired.isEmpty() {
		return base.Invalidf("Budget.StartWithUser is set, but no user message can start the window")
	}
	return base.Invalidf("the newest entries include a tool result whose call is not in the log")
}

// isContinuation reports whether next belongs to the same model response as previous, which may be nil.
func isContinuation(previous, next *Message) bool {
	if previous == nil || previous.Role != RoleAssistant {
		return false
	}
	isReasoningItem := previous.Text == "" && previous.Error == "" && len(previous.ToolCalls) == 0 && len(previous.Attachments) == 0
	if isReasoningItem {
		return true
	}
	hasSameID := previous.ID != "" && previous.ID == next.ID
	return next.Role == RoleAssistant && (hasSameID || len(previous.ToolCalls) > 0 || len(next.ToolCalls) > 0)
}

// unpairedResults tracks the tool results whose calls a backward scan has not yet reached.
type unpairedResults struct {
	ids          map[string]bool
	countsByName map[string]int // of the results that have no call ID
}

func (u unpairedResults) addMessage(message *Message) {
	for _, result := range message.ToolResults {
		switch {
		case result.CallID != "":
			u.ids[result.CallID] = true
		case result.Name != "":
			u.countsByName[result.Name]++
		}
	}
	for _, call := range message.ToolCalls {
		switch {
		case u.ids[call.ID]:
			delete(u.ids, call.ID)
		case u.countsByName[call.Name] > 1:
			u.countsByName[call.Name]--
		default:
			delete(u.countsByName, call.Name)
		}
	}
}

func (u unpairedResults) isEmpty() bool { return len(u.ids) == 0 && len(u.countsByName) == 0 }
