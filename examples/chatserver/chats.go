package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"uuid"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/transcript"
)

type message struct {
	ID   string `json:"id,omitempty"`
	Role string `json:"role"`
	Text string `json:"text"`
}

// A messagePage is consecutive messages of a conversation, oldest first.
type messagePage struct {
	Messages []message `json:"messages"`
	// Before, if not empty, is the cursor from which to scroll back.
	Before agentstorage.Cursor `json:"before,omitempty"`
	// Cursor is where to resume following.
	Cursor agentstorage.Cursor `json:"cursor"`
}

var errNotFound = errors.New("no such conversation or message")

// A chatService holds no state of its own, so any number of replicas agree.
type chatService struct {
	set          *logset.Set[message]
	promptBudget transcript.Budget
}

// generateAnswer is where a real service would call its model.
func generateAnswer(history []message, text string) string {
	return fmt.Sprintf("I read %d earlier messages. You said: %s", len(history), text)
}

// listChats returns one page of the sidebar, with the titles in the metadata.
func (s chatService) listChats(ctx context.Context, prefix, pageToken string, limit int) (logset.Page, error) {
	return s.set.ListPage(ctx, logset.Query{Prefix: prefix, NewestFirst: true, Limit: limit, After: pageToken})
}

func (s chatService) setTitle(ctx context.Context, chatID, title string) error {
	return s.set.SetMetadata(ctx, chatID, map[string]any{"title": truncateTitle(title)})
}

func truncateTitle(text string) string { return fmt.Sprintf("%.60s", text) }

// readMessages returns the messages before a cursor, at the same cost at any depth.
func (s chatService) readMessages(ctx context.Context, chatID string, before agentstorage.Cursor, limit int) (messagePage, error) {
	log, err := s.openExistingChat(ctx, chatID)
	if err != nil {
		return messagePage{}, err
	}
	window, err := agentstorage.ReadBefore(ctx, log, before, limit)
	page := messagePage{Messages: window.Items, Cursor: window.End}
	if window.HasMore {
		page.Before = window.Start
	}
	return page, err
}

// addTurn stores a message and its answer atomically. If another turn commits
// first, the answer is out of date, so it is generated again.
func (s chatService) addTurn(ctx context.Context, chatID, text string) (messagePage, error) {
	log, err := s.set.Log(chatID)
	if err != nil {
		return messagePage{}, err
	}
	for {
		page, err := s.tryAddTurn(ctx, log, chatID, text)
		if !errors.Is(err, agentstorage.ErrConflict) {
			return page, err
		}
	}
}

func (s chatService) tryAddTurn(ctx context.Context, log agentstorage.Log[message], chatID, text string) (messagePage, error) {
	last, err := agentstorage.ReadBefore(ctx, log, agentstorage.End, 1)
	if err != nil {
		return messagePage{}, err
	}
	// The prompt is the newest messages that fit the budget: none, if even the last does not.
	history, err := transcript.Window(ctx, log, s.promptBudget)
	if err != nil && !errors.Is(err, agentstorage.ErrTooLarge) {
		return messagePage{}, err
	}
	turn := []message{
		{ID: uuid.New().String(), Role: "user", Text: text},
		{ID: uuid.New().String(), Role: "assistant", Text: generateAnswer(history, text)},
	}
	end, err := agentstorage.AppendIf(ctx, log, last.End, turn...)
	if err == nil && len(last.Items) == 0 {
		err = s.setDefaultTitle(ctx, chatID, text)
	}
	return messagePage{Messages: turn, Cursor: end}, err
}

// setDefaultTitle sets the title of a conversation that has none.
func (s chatService) setDefaultTitle(ctx context.Context, chatID, title string) error {
	info, err := s.set.Stat(ctx, chatID)
	if err != nil || info.Metadata != nil {
		return err
	}
	return s.setTitle(ctx, chatID, title)
}

// deleteMessage erases one message. The others keep their bytes.
func (s chatService) deleteMessage(ctx context.Context, chatID, messageID string) error {
	log, err := s.set.Log(chatID)
	if err != nil {
		return err
	}
	var deleted message
	deletedCount, err := agentstorage.Rewrite(ctx, log, func(entry json.RawMessage) (json.RawMessage, error) {
		var m message
		if err := json.Unmarshal(entry, &m); err != nil || m.ID != messageID {
			return entry, err
		}
		deleted = m
		return nil, nil
	})
	if err != nil {
		return err
	}
	if deletedCount == 0 {
		return errNotFound
	}
	return s.removeDerivedTitle(ctx, chatID, deleted.Text)
}

// removeDerivedTitle removes a title that was taken from text.
func (s chatService) removeDerivedTitle(ctx context.Context, chatID, text string) error {
	info, err := s.set.Stat(ctx, chatID)
	if err != nil || info.Metadata == nil {
		return err
	}
	var metadata struct{ Title string }
	if err := json.Unmarshal(info.Metadata, &metadata); err != nil || metadata.Title != truncateTitle(text) {
		return err
	}
	return s.set.SetMetadata(ctx, chatID, map[string]any{"title": nil})
}

// forkChat copies a conversation to a new ID, up to and including a message.
// With no messageID, it copies every message.
func (s chatService) forkChat(ctx context.Context, chatID, messageID, forkID string) error {
	source, err := s.openExistingChat(ctx, chatID)
	if err != nil {
		return err
	}
	fork, err := s.set.Log(forkID)
	if err != nil {
		return err
	}
	messages, err := source.Read(ctx)
	if err != nil {
		return err
	}
	messageCount := len(messages)
	if messageID != "" {
		messageCount = 1 + slices.IndexFunc(messages, func(m message) bool { return m.ID == messageID })
	}
	if messageCount == 0 {
		return errNotFound
	}
	if err := agentstorage.CopyN(ctx, fork, source, messageCount); err != nil {
		return err
	}
	return s.setDefaultTitle(ctx, forkID, "Fork of "+chatID)
}

// undoTurn removes the last turn, and fails if another commits meanwhile.
func (s chatService) undoTurn(ctx context.Context, chatID string) error {
	log, err := s.openExistingChat(ctx, chatID)
	if err != nil {
		return err
	}
	messages, end, err := log.Snapshot(ctx)
	if err != nil {
		return err
	}
	turnStart := 0
	for i, m := range messages {
		if m.Role == "user" {
			turnStart = i
		}
	}
	return agentstorage.Rewind(ctx, log, end, turnStart)
}

func (s chatService) openExistingChat(ctx context.Context, chatID string) (agentstorage.Log[message], error) {
	_, err := s.set.Stat(ctx, chatID)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNotFound
	}
	if err != nil {
		return nil, err
	}
	return s.set.Log(chatID)
}
