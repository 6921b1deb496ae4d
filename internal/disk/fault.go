package disk

import (
	"os"
	"sync/atomic"
)

// An Op is a kind of change to the disk.
type Op string

// The changes that pass a fault injection point.
const (
	OpCreate   Op = "create" // an open that may create the file
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
	OpChmod    Op = "chmod"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
	OpMkdir    Op = "mkdir"
	OpSyncDir  Op = "syncdir"
)

// An Event is a change that is about to be made.
type Event struct {
	Op     Op
	Path   string
	To     string   // of a rename
	File   *os.File // of a write, truncate or sync
	Data   []byte   // of a write
	Offset int64    // of a write, or -1 for the file's own; the size of a truncate
}

var hook atomic.Pointer[func(Event) error]

// Intercept passes every change in the process to f first, until restore
// is called. If f returns an error, the change fails with it. It is for tests.
func Intercept(f func(Event) error) (restore func()) {
	old := hook.Swap(&f)
	return func() { hook.Store(old) }
}

func injectFault(event Event) error {
	if f := hook.Load(); f != nil {
		return (*f)(event)
	}
	return nil
}
