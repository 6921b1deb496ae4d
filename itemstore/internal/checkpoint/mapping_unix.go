//go:build unix

package checkpoint

import (
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// IsSupported reports whether this system can use checkpoints.
const IsSupported = true

// mapFile maps a file that must have exactly size bytes.
func mapFile(path string, size int64) ([]byte, error) {
	// O_NONBLOCK keeps a FIFO at path from blocking the open.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // the mapping outlives the descriptor
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() != size || size > math.MaxInt {
		return nil, fmt.Errorf("map %s: it has %d bytes, expected %d", path, info.Size(), size)
	}
	return unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
}

func unmapFile(mapping []byte) { _ = unix.Munmap(mapping) } // fails only if it is not a mapping
