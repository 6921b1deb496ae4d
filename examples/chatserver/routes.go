package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/agentstorage/agentstorage"
)

const (
	maxBodySize      = 1 << 20
	defaultPageLimit = 50
	maxPageLimit     = 1000
)

// A requestBody has the fields of every POST and PUT.
type requestBody struct{ Text, Title, To, At string }

// newHandler serves the conversations. An ID in a path is percent-encoded.
func newHandler(s chatService) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, handler jsonHandler) { mux.Handle(pattern, handler) }

	handle("GET /chats", func(r *http.Request, _ requestBody) (any, error) {
		limit, err := parseLimit(r)
		if err != nil {
			return nil, err
		}
		return s.listChats(r.Context(), r.FormValue("prefix"), r.FormValue("after"), limit)
	})
	handle("GET /chats/{id}", func(r *http.Request, _ requestBody) (any, error) {
		limit, err := parseLimit(r)
		if err != nil {
			return nil, err
		}
		before := cmp.Or(agentstorage.Cursor(r.FormValue("before")), agentstorage.End)
		return s.readMessages(r.Context(), r.PathValue("id"), before, limit)
	})
	handle("POST /chats/{id}/messages", func(r *http.Request, body requestBody) (any, error) {
		if body.Text == "" {
			return nil, newMissingFieldError("text")
		}
		return s.addTurn(r.Context(), r.PathValue("id"), body.Text)
	})
	handle("PUT /chats/{id}/title", func(r *http.Request, body requestBody) (any, error) {
		if body.Title == "" {
			return nil, newMissingFieldError("title")
		}
		return nil, s.setTitle(r.Context(), r.PathValue("id"), body.Title)
	})
	handle("POST /chats/{id}/fork", func(r *http.Request, body requestBody) (any, error) {
		if body.To == "" {
			return nil, newMissingFieldError("to")
		}
		return nil, s.forkChat(r.Context(), r.PathValue("id"), body.At, body.To)
	})
	handle("POST /chats/{id}/undo", func(r *http.Request, _ requestBody) (any, error) {
		return nil, s.undoTurn(r.Context(), r.PathValue("id"))
	})
	handle("DELETE /chats/{id}/messages/{message}", func(r *http.Request, _ requestBody) (any, error) {
		return nil, s.deleteMessage(r.Context(), r.PathValue("id"), r.PathValue("message"))
	})
	handle("DELETE /chats/{id}", func(r *http.Request, _ requestBody) (any, error) {
		return nil, s.set.Remove(r.Context(), r.PathValue("id"))
	})
	mux.HandleFunc("GET /chats/{id}/events", s.streamEvents)
	return http.MaxBytesHandler(mux, maxBodySize)
}

// streamEvents sends, as server-sent events, the messages after a cursor and
// then each new one. The cursor may be from any replica.
func (s chatService) streamEvents(w http.ResponseWriter, r *http.Request) {
	log, err := s.set.Log(r.PathValue("id"))
	if err != nil {
		writeError(w, r, err)
		return
	}
	from := agentstorage.Cursor(cmp.Or(r.Header.Get("Last-Event-ID"), r.FormValue("after")))
	w.Header().Set("Content-Type", "text/event-stream")
	flush := http.NewResponseController(w).Flush
	_ = flush() // a disconnect cancels the request's context
	for event, err := range agentstorage.Follow(r.Context(), log, from) {
		switch {
		case err != nil:
			logError(r, err) // the status has been sent
		case event.Replaced:
			// After an undo or a deletion the client discards its messages, and all are sent again.
			fmt.Fprint(w, "event: reset\nid:\ndata: {}\n\n")
		default:
			data, _ := json.Marshal(event.Item) // strings always encode
			fmt.Fprintf(w, "id: %s\ndata: %s\n\n", event.Cursor, data)
		}
		_ = flush()
	}
}

// A jsonHandler returns the value of a JSON response, or nil for no content.
type jsonHandler func(*http.Request, requestBody) (any, error)

func (handler jsonHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body requestBody
	err := json.NewDecoder(r.Body).Decode(&body)
	if err != nil && !errors.Is(err, io.EOF) {
		writeError(w, r, fmt.Errorf("%w: the body must be a JSON object of at most %d bytes", fs.ErrInvalid, maxBodySize))
		return
	}
	response, err := handler(r, body)
	switch {
	case err != nil:
		writeError(w, r, err)
	case response == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(response) // fails only after a disconnect
	}
}

// writeError keeps storage errors in the server's log, since they may name files and keys.
func writeError(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case errors.Is(err, errNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, agentstorage.ErrConflict):
		http.Error(w, "the cursor is stale or malformed, or the fork's ID is taken", http.StatusConflict)
	case errors.Is(err, fs.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		logError(r, err)
		http.Error(w, "the storage failed; the server's log has the cause and the remedy", http.StatusInternalServerError)
	}
}

func logError(r *http.Request, err error) {
	if r.Context().Err() == nil {
		slog.Error("request failed", "path", r.URL.Path, "error", err)
	}
}

func parseLimit(r *http.Request) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(r.FormValue("limit"), strconv.Itoa(defaultPageLimit)))
	if err != nil || limit < 1 || limit > maxPageLimit {
		return 0, fmt.Errorf("%w: limit must be from 1 to %d", fs.ErrInvalid, maxPageLimit)
	}
	return limit, nil
}

func newMissingFieldError(name string) error {
	return fmt.Errorf(`%w: send {%q: "..."}`, fs.ErrInvalid, name)
}
