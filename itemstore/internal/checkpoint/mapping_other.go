//go:build !unix

package checkpoint

import "errors"

// IsSupported is false because Windows cannot delete a mapped file, so an erasure could
// not remove the checkpoint while another process reads it.
const IsSupported = false

func mapFile(string, int64) ([]byte, error) { return nil, errors.ErrUnsupported }

func unmapFile([]byte) {}
