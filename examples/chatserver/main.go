// Chatserver is a small HTTP service that keeps a log for each conversation.
// The same program runs on a directory:
//
//	go run ./examples/chatserver -logs data/chats
//
// and as any number of replicas on PostgreSQL, or on a Redis that was started
// with "redis-server --appendonly yes --appendfsync always":
//
//	go run ./examples/chatserver -addr 127.0.0.1:8081 -logs 'postgres://app@127.0.0.1/app?prefix=chats'
//	go run ./examples/chatserver -addr 127.0.0.1:8081 -logs 'redis://127.0.0.1:6379/0?prefix=chats'
//
// With -key-file it encrypts messages and titles. "openssl rand -hex 32" makes a key.
//
//	GET    /chats?prefix=&limit=&after=    the sidebar: titles, newest first, a page at a time
//	GET    /chats/ID?limit=&before=        the last messages, or those before a cursor
//	GET    /chats/ID/events?after=         new messages, as server-sent events
//	POST   /chats/ID/messages              {"text": "..."}: a turn, with a token-budgeted prompt
//	PUT    /chats/ID/title                 {"title": "..."}
//	POST   /chats/ID/fork                  {"to": "NEW-ID", "at": "MESSAGE-ID"}
//	POST   /chats/ID/undo                  removes the last turn
//	DELETE /chats/ID/messages/MESSAGE-ID   erases one message
//	DELETE /chats/ID                       erases the conversation
//
// It has no authentication, so it listens on loopback by default.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/logset"
	_ "github.com/agentstorage/agentstorage/postgres" // registers postgres://
	"github.com/agentstorage/agentstorage/transcript"
)

const defaultAddress = "127.0.0.1:8080"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runServer(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chatserver:", err)
		os.Exit(1)
	}
}

func runServer(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("chatserver", flag.ExitOnError)
	address := flags.String("addr", defaultAddress, "listen on this `address`")
	location := flags.String("logs", "data/chats", "keep conversations at this `location`: a directory, mem:, bolt:FILE, or a Redis or PostgreSQL URL")
	maxTokens := flags.Int("max-tokens", 8000, "put at most this `number` of tokens of history in a prompt")
	var opts []logset.Option
	flags.Func("key-file", "encrypt conversations with the keys in this `file`", func(path string) error {
		keys, err := encrypt.ReadKeyFile(path)
		opts = append(opts, logset.Transform(keys))
		return err
	})
	_ = flags.Parse(args) // exits on an error
	if *maxTokens <= 0 {
		return fmt.Errorf("-max-tokens must be positive, got %d", *maxTokens)
	}

	set, err := logset.Open[message](ctx, *location, opts...)
	if err != nil {
		return err
	}
	defer set.Close()
	return serveHTTP(ctx, *address, newHandler(chatService{set: set, promptBudget: transcript.Budget{MaxTokens: *maxTokens}}))
}

// serveHTTP prints the server's URL, and serves until ctx ends.
func serveHTTP(ctx context.Context, address string, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	if tcp, ok := listener.Addr().(*net.TCPAddr); ok && tcp.IP.IsLoopback() {
		handler = requireLoopbackHost(handler)
	}
	server := &http.Server{
		Handler:           http.NewCrossOriginProtection().Handler(handler),
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx }, // ends the event streams
	}
	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(listener) }()
	select {
	case err := <-serveErr:
		return err
	case <-ctx.Done():
		shutdownCtx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		return server.Shutdown(shutdownCtx)
	}
}

// requireLoopbackHost prevents DNS rebinding, in which a web page resolves its own name to loopback.
func requireLoopbackHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if host != "localhost" && !net.ParseIP(host).IsLoopback() {
			http.Error(w, "this server answers only to localhost", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
