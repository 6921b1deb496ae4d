package driver

import (
	"errors"

	"github.com/agentstorage/agentstorage"
)

// WrapError returns err as an [agentstorage.Error] that names the operation and
// the file or key, unless err is nil or contains one already. line may be 0.
func WrapError(op, path string, line int, err error) error {
	if err == nil {
		return nil
	}
	if _, isWrapped := errors.AsType[*agentstorage.Error](err); isWrapped {
		return err
	}
	return &agentstorage.Error{Op: op, Path: path, Line: line, Err: err}
}
