package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/keycheck"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/logset"
)

// An accessMode is what a command does to a log or a set. A missing one is an
// error except for accessCreate, so that a typo does not look like an empty log.
type accessMode int

const (
	accessRead accessMode = iota
	accessModify
	accessCreate
)

func (t logTarget) getDriverOptions(mode accessMode) driver.Options {
	options := t.options
	options.ReadOnly, options.MustExist = mode == accessRead, mode != accessCreate
	return options
}

// An openedLog is an open log of raw JSON.
type openedLog struct {
	agentstorage.Log[json.RawMessage]
	logTarget
	stored agentstorage.RawLog // the backend's own log, beneath any encryption
}

// getInspector returns nil unless the log is a JSON Lines file.
func (l openedLog) getInspector() logfile.Inspector {
	inspector, _ := l.stored.(logfile.Inspector)
	return inspector
}

// withLog opens the log, calls action and closes it.
func (t logTarget) withLog(ctx context.Context, mode accessMode, action func(openedLog) error) error {
	stored, release, err := t.openStoredLog(ctx, t.getDriverOptions(mode))
	if mode != accessCreate && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the log %s does not exist", t)
	}
	if err != nil {
		return err
	}
	handle, err := agentstorage.Typed[json.RawMessage](stored,
		agentstorage.MaxEntrySize(t.options.MaxEntrySize), agentstorage.LogID(t.id), agentstorage.CheckKey(), agentstorage.OnClose(release))
	if err != nil {
		return errors.Join(err, release())
	}
	log := handle
	writer := keycheck.Writer{KeyPrefix: t.keyPrefix}
	if t.keys != nil {
		writer.Transform = t.keys
		log, err = agentstorage.WithTransform(handle, t.keys)
	}
	if err == nil && t.id != "" && mode == accessCreate {
		err = t.withSet(ctx, mode, func(set openedSet) error { return writer.RequireMatchingKey(ctx, set.catalog, t.id) })
	}
	if err == nil {
		err = action(openedLog{Log: log, logTarget: t, stored: stored})
	}
	return errors.Join(err, handle.Close())
}

func (t logTarget) openStoredLog(ctx context.Context, options driver.Options) (stored agentstorage.RawLog, release func() error, err error) {
	if t.id != "" {
		return t.location.OpenCatalogLog(ctx, t.id, options)
	}
	return t.location.OpenLog(ctx, options)
}

// An openedSet is an open set of raw JSON logs.
type openedSet struct {
	*logset.Set[json.RawMessage]
	logTarget
	catalog driver.Catalog
}

// withSet opens the set, calls action and closes it.
func (t logTarget) withSet(ctx context.Context, mode accessMode, action func(openedSet) error) error {
	catalog, err := t.location.OpenCatalog(ctx, t.getDriverOptions(mode))
	if mode != accessCreate && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no set at %s", t)
	}
	if err != nil {
		return err
	}
	opts := []logset.Option{logset.MaxEntrySize(t.options.MaxEntrySize), logset.CacheBudget(0), logset.KeyPrefix(t.keyPrefix)}
	if t.keys != nil {
		opts = append(opts, logset.Transform(t.keys))
	}
	set, err := logset.New[json.RawMessage](catalog, opts...)
	if err != nil {
		return errors.Join(err, catalog.Close())
	}
	err = action(openedSet{Set: set, logTarget: t, catalog: catalog})
	return errors.Join(err, set.Close(), catalog.Close())
}

// requireLogs fails if the set is a prefix that no log has. Only a directory
// shows that a set exists while it is empty.
func (s openedSet) requireLogs(ctx context.Context) error {
	if isDirectory(s.location.Path) {
		return nil
	}
	infos, err := s.catalog.List(ctx, driver.Query{Limit: 1})
	if err == nil && len(infos) == 0 {
		return fmt.Errorf("there is no set at %s: no log has that prefix", s)
	}
	return err
}

// setLogAction adds --id, and makes the command call action with the log that
// its argument names.
func (f *logFlags) setLogAction(mode accessMode, action func(context.Context, openedLog) error) *cobra.Command {
	f.addIDFlag("id", "LOCATION")
	f.cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := f.parseLog(args[0], "id")
		if err != nil {
			return err
		}
		return target.withLog(cmd.Context(), mode, func(log openedLog) error {
			f.applySkipCorrupt(log)
			return f.suggestSkipCorrupt(log, action(cmd.Context(), log))
		})
	}
	return f.cmd
}
