// Package agentstorage keeps what an AI agent must not lose: an ordered log
// of entries that survives crashes and can be shared between processes.
//
// [Storage] is the whole interface. The packages mem, none, jsonfile, jsonl, kv
// and postgres implement it, and package conformance checks that they, or a
// backend of yours, keep its contract. [Log] is the one optional extension; the
// functions of this package use it where they find it.
package agentstorage

import "context"

// Storage is an ordered log of values that encode to JSON.
//
// Every backend that stores anything keeps [the contract], which covers
// durability, atomicity, concurrency, encoding, corruption and limits.
//
// [the contract]: https://github.com/agentstorage/agentstorage/blob/main/docs/backends.md#the-contract
type Storage[T any] interface {
	// Append adds items to the end of the log.
	Append(ctx context.Context, items ...T) error
	// Clear removes every entry, even from a corrupt log.
	Clear(ctx context.Context) error
	// Read returns every entry, oldest first.
	Read(ctx context.Context) ([]T, error)
}
