package par_test

import (
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage/internal/par"
)

func TestRanges_WorkersInheritPanicOnFault(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	var started sync.WaitGroup
	started.Add(2)
	par.Ranges(2, 1<<20, func(int, int) bool {
		started.Done()
		started.Wait() // so that each range has its own goroutine
		assert.True(t, debug.SetPanicOnFault(true))
		return true
	})
}
