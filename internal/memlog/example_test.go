package memlog_test

import (
	"errors"
	"fmt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/memlog"
)

func Example() {
	early := memlog.State{}.Append([]byte(`"a"`))
	late := early.Append([]byte(`"b"`))
	page, err := late.Next(early.End(), 0)
	fmt.Printf("%s %v\n", page.Entries, err)

	// A cursor knows the entries before it, even within one generation.
	_, err = memlog.State{}.Append([]byte(`"z"`)).Next(early.End(), 0)
	fmt.Println(errors.Is(err, agentstorage.ErrConflict))
	// Output:
	// ["b"] <nil>
	// true
}
