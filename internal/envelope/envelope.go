// Package envelope tells encrypted entries from plain ones.
//
// An encrypted entry is a JSON string that starts with [Prefix]. A string
// survives any reformatting of JSON, and never decodes into a struct of zero values.
package envelope

import (
	"bytes"
	"errors"
	"slices"

	"github.com/agentstorage/agentstorage/internal/base"
)

// Prefix starts the JSON text of every encrypted entry.
const Prefix = `"$agentstorage-encrypted:`

// ErrEncrypted is exported and documented by the root package.
var ErrEncrypted = errors.New("the data is encrypted and no key was given; use logset.Transform, agentstorage.WithTransform or --key-file")

// IsEncrypted reports whether entry starts with [Prefix].
func IsEncrypted(entry []byte) bool { return bytes.HasPrefix(entry, []byte(Prefix)) }

// Escape returns a plain entry as the same JSON value, spelled so that it is
// not taken for an encrypted one.
func Escape(entry []byte) []byte {
	if !IsEncrypted(entry) {
		return entry
	}
	return slices.Concat([]byte(`"\u0024`), entry[len(`"$`):])
}

// IsInconclusive reports whether err, from reading a log's last entry, leaves
// open whether the reader has the right key. The backend then decides whether
// the log can be written.
func IsInconclusive(err error) bool {
	return errors.Is(err, base.ErrCorrupt) || errors.Is(err, base.ErrTooLarge)
}
