package boltkv

import (
	"context"
	"os"
	"slices"
	"sync"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// bbolt's file lock excludes a second open in the same process too, so all
// locations in one file share one Backend.
var (
	sharedBackendsMu syncutil.Mutex // guards sharedBackends and each referenceCount
	sharedBackends   []*sharedBackend
)

type sharedBackend struct {
	*Backend
	referenceCount int
}

// acquireSharedBackend opens the file at path, unless a location has it open
// already. The last call to a release function closes it.
func acquireSharedBackend(ctx context.Context, path string, options driver.Options) (backend *Backend, release func() error, err error) {
	if err := sharedBackendsMu.Lock(ctx); err != nil {
		return nil, nil, err
	}
	defer sharedBackendsMu.Unlock()
	shared := findSharedBackend(path, options.ReadOnly)
	if shared == nil {
		opts := []Option{LockTimeout(min(options.LockTimeout, defaultOpenTimeout))}
		if options.ReadOnly {
			opts = append(opts, ReadOnly())
		}
		backend, err := Open(path, opts...)
		if err != nil {
			return nil, nil, err
		}
		shared = &sharedBackend{Backend: backend}
		sharedBackends = append(sharedBackends, shared)
	}
	shared.referenceCount++
	return shared.Backend, sync.OnceValue(shared.release), nil
}

func findSharedBackend(path string, isReadOnly bool) *sharedBackend {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	for _, shared := range sharedBackends {
		if os.SameFile(info, shared.fileInfo) && (isReadOnly || !shared.db.IsReadOnly()) {
			return shared
		}
	}
	return nil
}

func (s *sharedBackend) release() error {
	_ = sharedBackendsMu.Lock(context.Background()) // fails only when its context ends
	defer sharedBackendsMu.Unlock()
	s.referenceCount--
	if s.referenceCount > 0 {
		return nil
	}
	sharedBackends = slices.DeleteFunc(sharedBackends, func(other *sharedBackend) bool { return other == s })
	return s.Close()
}
