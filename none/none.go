// Package none is a log that discards everything, for agents that need no history.
package none

import (
	"context"

	"github.com/agentstorage/agentstorage"
)

// New returns a log that is always empty.
func New[T any]() agentstorage.Storage[T] { return discard[T]{} }

type discard[T any] struct{}

func (discard[T]) Append(ctx context.Context, _ ...T) error { return ctx.Err() }

func (discard[T]) Clear(ctx context.Context) error { return ctx.Err() }

func (discard[T]) Read(ctx context.Context) ([]T, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return []T{}, nil
}
