package driver_test

import (
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage/driver"
)

func ExampleQuery_SelectPage() {
	infos := []driver.Info{
		{ID: "user-7/c", Modified: time.Unix(20, 0)},
		{ID: "user-7/a", Modified: time.Unix(30, 0)},
		{ID: "user-8/a", Modified: time.Unix(15, 0)},
		{ID: "user-7/b", Modified: time.Unix(30, 0)},
		{ID: "user-7/d", Modified: time.Unix(10, 0)},
	}
	previous := infos[1]
	query := driver.Query{Prefix: "user-7/", NewestFirst: true, After: &previous, Limit: 2}
	for _, info := range query.SelectPage(infos) {
		fmt.Println(info.ID)
	}
	// Output:
	// user-7/b
	// user-7/c
}
