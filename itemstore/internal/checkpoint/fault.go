package checkpoint

import "runtime/debug"

// A Fault reports a checkpoint that cannot be read.
//
// Reads report it by panicking, and CatchFault turns that into an error. A truncated
// mapping can only be detected as a panic, at any access, so every reader needs that
// boundary in any case, and queries then need no error checks of their own.
type Fault struct{ reason string }

func (f *Fault) Error() string { return "corrupt checkpoint: " + f.reason }

// Require faults unless condition holds.
func Require(condition bool, reason string) {
	if !condition {
		panic(&Fault{reason: reason})
	}
}

// CatchFault calls read, and returns a *Fault if that faults or accesses a mapping past
// the end of its file. A goroutine that read starts must call debug.SetPanicOnFault and
// pass its panics on.
func CatchFault(read func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch recovered := recover().(type) {
		case nil:
		case *Fault:
			err = recovered
		case interface{ Addr() uintptr }:
			err = &Fault{reason: "a mapped file was truncated or is unreadable"}
		default:
			panic(recovered)
		}
	}()
	read()
	return nil
}
