package agentstorage

import (
	"context"
	"slices"
)

// Tail returns the last n entries of s, oldest first, or all if there are
// fewer. On a [Log] its cost grows with n and not with the log. On any other
// Storage it calls Read.
func Tail[T any](ctx context.Context, s Storage[T], n int) ([]T, error) {
	if err := validateEntryCount(n); err != nil {
		return nil, err
	}
	raw := getRawLog(s)
	if raw == nil {
		items, err := s.Read(ctx)
		if err != nil {
			return nil, err
		}
		return slices.Clone(items[max(0, len(items)-n):]), nil
	}
	page, err := raw.Last(withCallerParsing(ctx), n)
	if err != nil {
		return nil, err
	}
	return decodePage[T](page)
}
