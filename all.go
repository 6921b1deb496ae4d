package agentstorage

import (
	"context"
	"iter"
)

// All yields the entries that s holds when the loop starts, oldest first. An
// error is the last thing that it yields.
//
// On a [Log] it uses flat memory and holds no lock while the loop's body
// runs; if the log is replaced before all is read, it ends with [ErrConflict].
// On any other Storage it calls Read.
func All[T any](ctx context.Context, s Storage[T]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for items, err := range readBatches(ctx, s) {
			if err != nil {
				var zero T
				yield(zero, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

// readBatches yields the entries of s a page at a time.
func readBatches[T any](ctx context.Context, s Storage[T]) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		raw := getRawLog(s)
		if raw == nil {
			yield(s.Read(ctx))
			return
		}
		for page, err := range readPages(withCallerParsing(ctx), raw, Start) {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(decodePage[T](page)) {
				return
			}
		}
	}
}
