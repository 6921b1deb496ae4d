package par_test

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/par"
)

const largeInputSize = 1 << 30

func Example() {
	words := []string{"1", "2", "three", "four"}
	numbers := make([]int, len(words))
	fmt.Println(par.Each(len(words), 11, func(i int) (err error) {
		numbers[i], err = strconv.Atoi(words[i])
		return err
	}))
	// Output: 2 strconv.Atoi: parsing "three": invalid syntax
}

func TestEach_VisitsEveryIndexOnce(t *testing.T) {
	for _, n := range []int{0, 1, 2, 3, 7, 100, 1001} {
		for _, bytes := range []int{0, 128 << 10, 700 << 10, largeInputSize} {
			visits := make([]atomic.Int32, n)
			_, err := par.Each(n, bytes, func(i int) error { visits[i].Add(1); return nil })
			require.NoError(t, err)
			for i := range visits {
				require.EqualValues(t, 1, visits[i].Load(), "index %d of %d, with %d bytes", i, n, bytes)
			}
		}
	}
}

func TestEach_ReturnsLowestFailedIndex(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	low, highFailed := errors.New("low"), make(chan struct{})
	i, err := par.Each(100, largeInputSize, func(i int) error {
		switch i {
		case 3:
			<-highFailed
			return low
		case 50:
			defer close(highFailed)
			return errors.New("high")
		}
		return nil
	})
	assert.Equal(t, 3, i)
	assert.Same(t, low, err)
}

func TestRanges_PanicReachesCaller(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var both sync.WaitGroup
	both.Add(2)
	assert.PanicsWithValue(t, "boom", func() {
		par.Ranges(2, largeInputSize, func(int, int) bool {
			both.Done()
			both.Wait() // so that one of them is on another goroutine
			panic("boom")
		})
	})
}
