// Package rotation encrypts the entries of one log under a cipher's current key.
// It handles entries in their stored form, in which no two are equal.
package rotation

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/rawmode"
)

// ErrOlderKeyInUse reports data that was written under an older key during a rotation.
var ErrOlderKeyInUse = fmt.Errorf("%w: a writer used an older key during the rotation; "+
	"keep the older keys, make the new key current in every process, and rotate again", agentstorage.ErrConflict)

// A Result describes a call of [RotateLog].
type Result struct {
	ChangedCount int
	// LastInput and LastOutput are the last entry that the call read, before and
	// after its rotation. They are nil for an empty log.
	LastInput, LastOutput json.RawMessage
}

// RotateLog atomically encrypts again each entry that is under an older key.
// It leaves entries that are appended meanwhile as they are.
func RotateLog[T any](ctx context.Context, log agentstorage.Log[T], cipher agentstorage.Cipher) (result Result, err error) {
	scope := getScope(log)
	result.ChangedCount, err = agentstorage.Rewrite(withStoredForm(ctx), log, func(stored json.RawMessage) (json.RawMessage, error) {
		rotated, err := cipher.Reencrypt(scope, stored)
		result.LastInput, result.LastOutput = stored, rotated
		return rotated, err
	})
	return result, err
}

// VerifyLog returns [ErrOlderKeyInUse] if an entry is under an older key. It writes nothing.
func VerifyLog[T any](ctx context.Context, log agentstorage.Log[T], cipher agentstorage.Cipher) error {
	scope := getScope(log)
	_, err := agentstorage.Rewrite(withStoredForm(ctx), log, func(stored json.RawMessage) (json.RawMessage, error) {
		rotated, err := cipher.Reencrypt(scope, stored)
		if err == nil && !bytes.Equal(rotated, stored) {
			err = ErrOlderKeyInUse
		}
		return stored, err
	})
	return err
}

// ReadLastEntry returns the last entry as it is stored, or nil for an empty log.
func ReadLastEntry[T any](ctx context.Context, log agentstorage.Log[T]) (json.RawMessage, error) {
	page, err := log.Raw().Last(withStoredForm(ctx), 1)
	if err != nil || len(page.Entries) == 0 {
		return nil, err
	}
	return page.Entries[0], nil
}

func getScope[T any](log agentstorage.Log[T]) agentstorage.Scope {
	return agentstorage.Scope{LogID: agentstorage.GetCapabilities(log.Raw()).LogID}
}

func withStoredForm(ctx context.Context) context.Context {
	return rawmode.With(ctx, rawmode.StoredForm)
}
