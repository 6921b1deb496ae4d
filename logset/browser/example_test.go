package browser_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/logset/browser"
)

// This mounts the viewer of a service's own set under /admin.
func Example() {
	ctx := context.Background()
	chats, err := logset.Open[agentstorage.Entry](ctx, "mem:")
	if err != nil {
		log.Panic(err)
	}
	defer chats.Close()

	viewer, err := browser.New(ctx, browser.Set("chats", chats))
	if err != nil {
		log.Panic(err)
	}
	defer viewer.Close()

	mux := http.NewServeMux()
	mux.Handle("/admin/", http.StripPrefix("/admin", viewer))
	server := httptest.NewServer(mux)
	defer server.Close()

	response, err := http.Get(server.URL + "/admin/")
	if err != nil {
		log.Panic(err)
	}
	defer response.Body.Close()
	fmt.Println(response.Request.URL.Path, response.Status)
	// Output: /admin/logs 200 OK
}
