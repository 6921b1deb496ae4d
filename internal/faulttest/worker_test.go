package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonfile"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/logset"
	_ "github.com/agentstorage/agentstorage/postgres"
)

// A soakEntry is a part of a worker's append, or a summary of all earlier entries.
type soakEntry struct {
	Worker     string `json:",omitempty"`
	Call, Part int
	Padding    string `json:",omitempty"`

	CallCounts      map[string]int `json:",omitempty"`
	CompactionCount int            `json:",omitempty"`
}

const partCount = 3

// summarizeLog fails if an append is torn, missing or duplicated.
func summarizeLog(entries []soakEntry) (soakEntry, error) {
	summary := soakEntry{CallCounts: map[string]int{}}
	if len(entries) > 0 && entries[0].Worker == "" {
		maps.Copy(summary.CallCounts, entries[0].CallCounts)
		summary.CompactionCount, entries = entries[0].CompactionCount, entries[1:]
	}
	for call := range slices.Chunk(entries, partCount) {
		worker := call[0].Worker
		for i, entry := range call {
			if len(call) < partCount || entry.Worker != worker || entry.Part != i || entry.Call != summary.CallCounts[worker] {
				return soakEntry{}, fmt.Errorf("expected part %d of %s's call %d, got part %d of %s's call %d among %d",
					i, worker, summary.CallCounts[worker], entry.Part, entry.Worker, entry.Call, len(call))
			}
		}
		summary.CallCounts[worker]++
	}
	return summary, nil
}

// jsonFilesPrefix, before a directory, selects jsonfile and items.json, which have no set.
const jsonFilesPrefix = "json-files:"

// A workload is the data that the workers share.
type workload struct {
	location string
	log      agentstorage.Storage[soakEntry]
	keys     agentstorage.Storage[int] // written by AppendOnce
	store    *itemstore.Store
	set      *logset.Set[int] // of keys, its fork and its metadata; nil for JSON files
	closers  []io.Closer
}

func openWorkload(ctx context.Context, location string) (*workload, error) {
	w := &workload{location: location}
	var errs [4]error
	if directory, isJSON := strings.CutPrefix(location, jsonFilesPrefix); isJSON {
		w.log, errs[0] = jsonfile.Open[soakEntry](filepath.Join(directory, "log.json"))
		w.keys, errs[1] = jsonfile.Open[int](filepath.Join(directory, "keys.json"))
		w.store, errs[2] = itemstore.OpenFile(ctx, filepath.Join(directory, "items.json"))
		return w, errors.Join(errs[:]...)
	}
	var records agentstorage.Storage[itemstore.Record]
	_, w.log, errs[0] = openSetLog[soakEntry](ctx, w, "log")
	w.set, w.keys, errs[1] = openSetLog[int](ctx, w, "keys")
	_, records, errs[2] = openSetLog[itemstore.Record](ctx, w, "items")
	if errs[2] == nil {
		w.store, errs[3] = itemstore.New(ctx, records)
	}
	return w, errors.Join(errs[:]...)
}

func openSetLog[T any](ctx context.Context, w *workload, id string) (*logset.Set[T], agentstorage.Log[T], error) {
	set, err := logset.Open[T](ctx, w.location)
	if err != nil {
		return nil, nil, err
	}
	w.closers = append(w.closers, set)
	log, err := set.Log(id)
	return set, log, err
}

func (w *workload) Close() error {
	err := w.store.Close()
	for _, closer := range w.closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// A worker writes to a workload, and reports what was acknowledged.
type worker struct {
	*workload
	name, backupDirectory            string
	report                           func(line string)
	stepCount, callCount, titleCount int
}

// runWorker does random steps until it is killed.
func runWorker(args []string) error {
	ctx := context.Background()
	data, err := openWorkload(ctx, args[0])
	if err == nil {
		fmt.Println("ready")
	}
	w := &worker{workload: data, name: args[1], backupDirectory: args[2], report: func(line string) { fmt.Println(line) }}
	for err == nil {
		err = w.runStep(ctx, rand.IntN(len(workerSteps)))
	}
	fmt.Printf("failed %q\n", err)
	return err
}

var workerSteps = []func(*worker, context.Context) error{
	(*worker).appendParts, (*worker).compactLog, (*worker).createJob, (*worker).finishJob, (*worker).appendParts,
	(*worker).supersedeRecords, (*worker).finishJob, (*worker).appendParts, (*worker).removePadding, (*worker).appendKey,
	(*worker).setTitle, (*worker).forkKeys, (*worker).backUpKeys, (*worker).repairLog,
}

func (w *worker) runStep(ctx context.Context, kind int) error {
	w.stepCount++
	return workerSteps[kind](w, ctx)
}

func (w *worker) reportIfCommitted(err error, words ...any) error {
	if err == nil {
		w.report(strings.TrimSpace(fmt.Sprintln(words...)))
	}
	return err
}

// appendParts writes several pages, so that a kill can occur inside the write.
func (w *worker) appendParts(ctx context.Context) error {
	var entries []soakEntry
	for part := range partCount {
		entries = append(entries, soakEntry{Worker: w.name, Call: w.callCount, Part: part, Padding: strings.Repeat("x", rand.IntN(60_000))})
	}
	w.callCount++
	return w.reportIfCommitted(w.log.Append(ctx, entries...), "appended")
}

func (w *worker) compactLog(ctx context.Context) error {
	entries, at, err := agentstorage.Snapshot(ctx, w.log)
	if err != nil {
		return err
	}
	summary, err := summarizeLog(entries)
	if err != nil {
		return err
	}
	summary.CompactionCount++
	return ignoreError(agentstorage.Compact(ctx, w.log, at, summary), agentstorage.ErrConflict)
}

func (w *worker) removePadding(ctx context.Context) error {
	_, err := agentstorage.Rewrite(ctx, w.log, func(text json.RawMessage) (json.RawMessage, error) {
		var entry soakEntry
		if err := json.Unmarshal(text, &entry); err != nil {
			return nil, err
		}
		entry.Padding = ""
		return json.Marshal(entry)
	})
	return ignoreError(err, agentstorage.ErrConflict)
}

func (w *worker) repairLog(ctx context.Context) error {
	if !filepath.IsAbs(w.location) {
		return nil
	}
	_, err := jsonl.Repair(ctx, filepath.Join(w.location, "log.jsonl"))
	return err
}

func (w *worker) appendKey(ctx context.Context) error {
	key := rand.IntN(500)
	_, err := agentstorage.AppendOnce(ctx, w.keys, func(key int) int { return key }, key)
	return w.reportIfCommitted(err, "keyed", key)
}

func (w *worker) setTitle(ctx context.Context) error {
	if w.set == nil {
		return nil
	}
	w.titleCount++
	return w.reportIfCommitted(w.set.SetMetadata(ctx, "keys", map[string]any{w.name: w.titleCount}), "titled")
}

const forkSize = 3

func (w *worker) forkKeys(ctx context.Context) error {
	keys, err := agentstorage.Tail(ctx, w.keys, forkSize)
	if w.set == nil || len(keys) < forkSize {
		return err
	}
	fork, err := w.set.Log("fork")
	if err = errors.Join(err, w.set.Remove(ctx, "fork")); err != nil {
		return err
	}
	return ignoreError(agentstorage.CopyN(ctx, fork, w.keys, forkSize), agentstorage.ErrConflict)
}

func (w *worker) backUpKeys(ctx context.Context) error {
	if w.set == nil {
		return nil
	}
	backup, err := logset.Open[int](ctx, w.backupDirectory)
	if err != nil {
		return err
	}
	_, err = logset.Copy(ctx, backup, w.set, logset.Prefix("keys"))
	return errors.Join(ignoreError(err, agentstorage.ErrConflict), backup.Close())
}

func (w *worker) createJob(ctx context.Context) error {
	title := fmt.Sprint(w.name, "-", w.stepCount)
	item, err := w.store.Create(ctx, itemstore.Draft{Type: "job", Status: "ready", Title: title})
	return w.reportIfCommitted(err, "created", item.ID, title)
}

func (w *worker) finishJob(ctx context.Context) error {
	item, err := w.store.Claim(ctx, itemstore.ClaimRequest{
		Filter: itemstore.Filter{Type: "job", Status: "ready"}, Patch: itemstore.Patch{Status: "working"},
		Lease: 100 * time.Millisecond, MaxAttempts: 1000,
	})
	if w.reportIfCommitted(err, "claimed", item.ID, item.Attempts) != nil {
		return ignoreError(err, itemstore.ErrNoMatch)
	}
	patch := itemstore.Patch{Status: "done", Data: map[string]string{"by": w.name}}
	_, err = w.store.Update(ctx, item.ID, patch, itemstore.IfLease(item.Lease.Token))
	return ignoreError(w.reportIfCommitted(err, "finished", item.ID), itemstore.ErrStale)
}

// supersedeRecords makes the store compact itself and write checkpoints often.
func (w *worker) supersedeRecords(ctx context.Context) error {
	item, err := w.store.Create(ctx, itemstore.Draft{Type: "filler", Key: "filler"})
	if err == nil {
		_, err = w.store.Update(ctx, item.ID, itemstore.Patch{Data: map[string]string{"padding": strings.Repeat("x", rand.IntN(200_000))}})
	}
	return err
}

func ignoreError(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
