package layout

import (
	"context"
	"time"
)

// A ServerBackend is a kv.Atomic that several hosts share.
type ServerBackend interface {
	Server() Server
}

// A Server has the operations that save round trips, order competing writers
// and detect lost data, which a store inside one process does not need.
type Server interface {
	// ReadEnd reads the end of a log at one moment, with the bytes of a segment
	// from an offset, which may be kv.SizeOnly.
	ReadEnd(ctx context.Context, log Log, segment, offset int) (End, error)

	// Extend appends to a log's last segment wherever that now ends, so that
	// writers need not read each other's entries first. It does not commit if the
	// segment is not the last, has no room, or disagrees with the record. If the
	// log did not end at e.From, record is what it stored in place of e.To.
	Extend(ctx context.Context, log Log, e Extension) (isCommitted bool, record []byte, err error)

	// AcquireTurn waits until token holds the log's turn; see kv.Write.Turn.
	AcquireTurn(ctx context.Context, log Log, token string) (hasWaited bool, err error)

	// Now returns the time on the server that stores the log.
	Now(ctx context.Context, log Log) (time.Time, error)
}

// A Log identifies a log to a [Server].
type Log struct {
	Prefix string
	// Index and Name are those of a kv.Write.
	Index, Name string
	LockTimeout time.Duration
}

// A Value has the fields of a kv.Part.
type Value struct {
	Found bool
	Size  int
	Data  []byte
}

// An End is the result of [Server.ReadEnd].
type End struct {
	Head, State, Segment Value
	// IsOnlyIndexed reports that the index names the log, and no key was found.
	IsOnlyIndexed bool
	// Incarnation, unless empty, changes when the server restarts or is replaced.
	Incarnation string
}

// An Extension is entries for a log's last segment.
type Extension struct {
	// From is the Record as last read, and To is its successor.
	From, To []byte
	// Incarnation is that of the server from which the handle last read.
	Incarnation string
	// Text replaces the closing bracket, which From puts at Offset of Segment.
	Text            []byte
	Segment, Offset int
	// SumShift is what Position.Sum gains for each entry that others have added.
	SumShift          uint64
	MaxCount, MaxSize int
}
