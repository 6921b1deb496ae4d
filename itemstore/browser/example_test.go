package browser_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/agentstorage/agentstorage/itemstore/browser"
)

// This mounts the browser under /agents in a server of one's own.
func Example() {
	dir, err := os.MkdirTemp("", "newsroom")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	stores, err := browser.New(dir)
	if err != nil {
		log.Panic(err)
	}
	defer stores.Close()

	mux := http.NewServeMux()
	mux.Handle("/agents/", http.StripPrefix("/agents", stores))
	server := httptest.NewServer(mux)
	defer server.Close()

	res, err := http.Get(server.URL + "/agents/")
	if err != nil {
		log.Panic(err)
	}
	defer res.Body.Close()
	fmt.Println(res.Request.URL.Path, res.Status)
	// Output: /agents/stores 200 OK
}
