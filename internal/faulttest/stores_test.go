//go:build unix

package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

// A wordStore keeps each word as an item's title and key. It opens its store at the
// first use, so that corruption is the error of a read.
type wordStore struct {
	store *itemstore.Store
	open  func(context.Context) (*itemstore.Store, error)
}

func openItemsFile(directory string) (subject, error) {
	return &wordStore{open: func(ctx context.Context) (*itemstore.Store, error) {
		return itemstore.OpenFile(ctx, filepath.Join(directory, "items.json"))
	}}, nil
}

// openItemsFileAfterAgentUse first rewrites the file as AgentUse does, without the
// fields that it does not know, so that keys must come from the side file.
func openItemsFileAfterAgentUse(directory string) (subject, error) {
	path := filepath.Join(directory, "items.json")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return openItemsFile(directory)
	}
	var document struct {
		Version int                          `json:"version"`
		Items   []map[string]json.RawMessage `json:"items"`
	}
	if err := errors.Join(err, json.Unmarshal(content, &document)); err != nil {
		return nil, err
	}
	for _, item := range document.Items {
		delete(item, "key")
	}
	content, err = json.Marshal(document)
	if err := errors.Join(err, os.WriteFile(path, content, 0o600)); err != nil {
		return nil, err
	}
	return openItemsFile(directory)
}

func openItemsLog(directory string) (subject, error) {
	return &wordStore{open: func(ctx context.Context) (*itemstore.Store, error) {
		log, err := jsonl.Open[itemstore.Record](getLogPath(directory))
		if err != nil {
			return nil, err
		}
		return itemstore.New(ctx, log)
	}}, nil
}

func (s *wordStore) ensureOpen(ctx context.Context) (err error) {
	if s.store == nil {
		s.store, err = s.open(ctx)
	}
	return err
}

// Close waits for background writes. The next use opens the store again.
func (s *wordStore) Close() error {
	store := s.store
	s.store = nil
	if store == nil {
		return nil
	}
	return store.Close()
}

// createItems commits the words as one batch, each with dataSize bytes of data.
func (s *wordStore) createItems(ctx context.Context, dataSize int, words ...string) error {
	var ops []itemstore.Op
	for _, w := range words {
		ops = append(ops, itemstore.CreateOp(itemstore.Draft{Title: w, Key: w, Data: map[string]string{"text": strings.Repeat("x", dataSize)}}))
	}
	if err := s.ensureOpen(ctx); err != nil {
		return err
	}
	_, err := s.store.Batch(ctx, ops...)
	return err
}

func (s *wordStore) addWords(ctx context.Context, words ...string) error {
	return s.createItems(ctx, blockSize, words...)
}

// readWords marks an item that has lost its key, which AgentUse's format lacks.
func (s *wordStore) readWords(ctx context.Context) (words []string, err error) {
	if err := s.ensureOpen(ctx); err != nil {
		return nil, err
	}
	page, err := s.store.List(ctx, itemstore.Query{})
	for _, item := range slices.Backward(page.Items) {
		if item.Key != item.Title {
			item.Title += " (without its key)"
		}
		words = append(words, item.Title)
	}
	return words, err
}

// newStoreStep closes the store last, so that the step includes its compaction and checkpoint.
func newStoreStep(operate func(context.Context, *wordStore) error) step {
	return func(ctx context.Context, _ string, s subject) error {
		store := s.(*wordStore)
		if err := store.ensureOpen(ctx); err != nil {
			return err
		}
		return errors.Join(operate(ctx, store), store.Close())
	}
}

func newCreateStep(dataSize int, words ...string) step {
	return newStoreStep(func(ctx context.Context, s *wordStore) error { return s.createItems(ctx, dataSize, words...) })
}

func deleteNewestItem(ctx context.Context, s *wordStore) error {
	newest, err := s.store.List(ctx, itemstore.Query{Limit: 1})
	if err != nil {
		return err
	}
	return s.store.Delete(ctx, newest.Items[0].ID)
}

func listStoreScenarios() []scenario {
	const largeSize = 300 << 10 // starts a checkpoint, and a compaction once deleted
	a, ab, abc := []string{"a"}, []string{"a", "b"}, []string{"a", "b", "c"}
	addA := newAddStep("a")
	reset := newStoreStep(func(ctx context.Context, s *wordStore) error { return s.store.Reset(ctx) })
	scenarios := []scenario{
		{name: "batch", prepare: addA, operate: newAddStep("b c"), before: a, after: abc},
		{name: "batch of several records", prepare: addA, operate: newCreateStep(40<<10, "b", "c"), before: a, after: abc},
		{name: "write that starts a checkpoint", prepare: addA, operate: newCreateStep(largeSize, "b"), before: a, after: ab},
		{
			name: "delete that starts a compaction", prepare: joinSteps(addA, newCreateStep(largeSize, "b")),
			operate: newStoreStep(deleteNewestItem), before: ab, after: a,
		},
	}
	for i := range scenarios {
		scenarios[i].name, scenarios[i].open, scenarios[i].repair = "items on jsonl/"+scenarios[i].name, openItemsLog, repairLog
	}
	return append(scenarios,
		scenario{name: "items.json/first write", open: openItemsFile, operate: addA, after: a},
		scenario{name: "items.json/batch", open: openItemsFile, prepare: addA, operate: newAddStep("b c"), before: a, after: abc},
		scenario{name: "items.json/batch, then AgentUse writes", open: openItemsFileAfterAgentUse, prepare: addA, operate: newAddStep("b c"), before: a, after: abc},
		scenario{name: "items.json/reset", open: openItemsFile, prepare: addA, operate: reset, before: a})
}
