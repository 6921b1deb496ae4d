package rediskv

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage"
)

var errUnexpectedReply = errors.New("unexpected reply from the Redis server")

// isServerError reports whether the server answered with err, as opposed to
// being unreachable.
func isServerError(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// translateError maps a go-redis error to this module's, and adds the remedy
// where that is known.
func translateError(err error) error {
	if err == nil {
		return nil
	}
	_, isMoved := redis.IsMovedError(err)
	switch {
	case errors.Is(err, redis.ErrClosed):
		return agentstorage.ErrClosed
	case redis.IsOOMError(err):
		return fmt.Errorf("the Redis server is full; raise its maxmemory, or delete items or logs: %w", err)
	case isServerError(err) && strings.Contains(err.Error(), "WRONGTYPE"):
		return fmt.Errorf("%w: another program uses a key under this prefix; choose another: %w", agentstorage.ErrCorrupt, err)
	case isMoved:
		return fmt.Errorf("the server is part of a Cluster; use rediskv.Open or a redis.ClusterClient: %w", err)
	}
	if text, _, quotesArguments := strings.Cut(err.Error(), ", with args beginning with"); quotesArguments {
		return errors.New(text) // the arguments of AUTH are the password
	}
	return err
}
