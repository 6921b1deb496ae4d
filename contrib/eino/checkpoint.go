package eino

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/cloudwego/eino/compose"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/logset"
)

// LogPrefix starts the ID of every log that holds a checkpoint. It keeps a
// checkpoint from replacing a conversation that has the same ID and location.
const LogPrefix = "eino-checkpoints/"

// A CheckPoint is the entry type of the set that a [CheckPointStore] uses.
type CheckPoint struct {
	Data []byte `json:"data"` // as eino serialized it
}

// A CheckPointStore keeps each checkpoint as the only entry of its own log. It
// implements compose.CheckPointStore, adk.CheckPointStore and
// adk.CheckPointDeleter, and is safe for concurrent use.
type CheckPointStore struct {
	set *logset.Set[CheckPoint]
}

var _ compose.CheckPointStore = (*CheckPointStore)(nil)

// NewCheckPointStore returns a store on set. The caller closes set.
func NewCheckPointStore(set *logset.Set[CheckPoint]) *CheckPointStore {
	return &CheckPointStore{set: set}
}

// Get returns the checkpoint with checkPointID, and whether it exists.
func (s *CheckPointStore) Get(ctx context.Context, checkPointID string) ([]byte, bool, error) {
	log, err := s.set.Log(LogPrefix + checkPointID)
	if err != nil {
		return nil, false, fmt.Errorf("get checkpoint: %w", err)
	}
	entries, err := agentstorage.Tail(ctx, log, 1)
	if err != nil || len(entries) == 0 {
		return nil, false, err
	}
	return entries[0].Data, true, nil
}

// Set replaces the checkpoint with checkPointID atomically and durably. After a
// crash, Get returns the previous checkpoint or this one.
func (s *CheckPointStore) Set(ctx context.Context, checkPointID string, checkPoint []byte) error {
	log, err := s.set.Log(LogPrefix + checkPointID)
	if err != nil {
		return fmt.Errorf("set checkpoint: %w", err)
	}
	entry, err := json.Marshal(CheckPoint{Data: checkPoint})
	if err != nil {
		return err
	}
	return log.Raw().Replace(ctx, agentstorage.Edit{
		Clear: true,
		With:  func(yield func(json.RawMessage, error) bool) { yield(entry, nil) },
	})
}

// Delete removes the checkpoint with checkPointID, if it exists.
func (s *CheckPointStore) Delete(ctx context.Context, checkPointID string) error {
	return s.set.Remove(ctx, LogPrefix+checkPointID)
}
