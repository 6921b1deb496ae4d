package mcpserver

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

const (
	// maxBatchSize bounds the responses that are buffered for one batch.
	maxBatchSize = 1000
	// methodListen is answered only when it is cancelled.
	methodListen = "subscriptions/listen"
)

// A responder decodes the lines from a client and writes the response to each.
// It rejects malformed messages, joins the responses to a batch, and drops the
// response to a cancelled request, which the TypeScript client reports as an error.
type responder struct {
	writeMutex sync.Mutex // guards output; never held with stateMutex
	output     io.Writer

	stateMutex sync.Mutex // guards pending and every pendingLine in it
	pending    map[jsonrpc.ID]*pendingLine

	outstanding sync.WaitGroup // counts the lines that waitForResponses waits for
}

// A pendingLine is a request, or a batch of them, that awaits its response.
type pendingLine struct {
	isBatch, isCancelled, isSubscription bool

	unansweredCount int
	responses       [][]byte
}

func newResponder(output io.Writer) *responder {
	return &responder{output: output, pending: map[jsonrpc.ID]*pendingLine{}}
}

// acceptLine returns the valid messages in text, and answers the invalid ones.
func (r *responder) acceptLine(text []byte) ([]jsonrpc.Message, error) {
	if len(text) > MaxRequestSize {
		return nil, r.writeLine(encodeError(text, jsonrpc.CodeInvalidRequest, fmt.Errorf("the request is over the limit of %d bytes", MaxRequestSize)))
	}
	text = rawjson.TrimLine(text)
	if len(text) == 0 {
		return nil, nil
	}
	if !jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) {
		return nil, r.writeLine(encodeError(text, jsonrpc.CodeParseError, errInvalidLine))
	}
	line := &pendingLine{isBatch: text[0] == '['}
	elements := []json.RawMessage{text}
	if line.isBatch {
		elements = splitBatch(text)
	}
	if len(elements) == 0 || len(elements) > maxBatchSize {
		return nil, r.writeLine(encodeError(nil, jsonrpc.CodeInvalidRequest, errInvalidBatch))
	}

	var messages []jsonrpc.Message
	for _, element := range elements {
		message, err := decodeMessage(element)
		if err == nil {
			err = r.trackMessage(message, line)
		}
		if err != nil {
			line.responses = append(line.responses, encodeError(element, jsonrpc.CodeInvalidRequest, err))
			continue
		}
		messages = append(messages, message)
	}
	if line.unansweredCount == 0 {
		return messages, r.writeResponses(line)
	}
	if !line.isSubscription {
		r.outstanding.Add(1)
	}
	return messages, nil
}

var (
	errInvalidLine  = errors.New("the line is not one valid JSON value, or is nested too deeply")
	errInvalidBatch = fmt.Errorf("a batch must have 1 to %d messages, each nested at most 1000 levels deep", maxBatchSize)
)

// decodeMessage also rejects the two malformed requests that the SDK accepts and
// never answers: one with a null ID, and one without a method.
func decodeMessage(text []byte) (jsonrpc.Message, error) {
	message, err := jsonrpc.DecodeMessage(text)
	switch message := message.(type) {
	case *jsonrpc.Request:
		if !message.IsCall() && !strings.HasPrefix(message.Method, "notifications/") && findMember(text, "id") != nil {
			return nil, errors.New("the ID of a request must be a string or an integer")
		}
	case *jsonrpc.Response:
		if message.Error == nil && findMember(text, "result") == nil {
			return nil, errors.New("the message has no method, result or error")
		}
	}
	return message, err
}

// splitBatch returns up to maxBatchSize+1 elements, or none if text is nested too deeply.
func splitBatch(text []byte) []json.RawMessage {
	var elements []json.RawMessage
	_, err := rawjson.ScanArray(text, func(element json.RawMessage, _ int) {
		if len(elements) <= maxBatchSize {
			elements = append(elements, element)
		}
	})
	if err != nil {
		return nil
	}
	return elements
}

// trackMessage records a call as part of line, or applies a cancellation.
func (r *responder) trackMessage(message jsonrpc.Message, line *pendingLine) error {
	r.stateMutex.Lock()
	defer r.stateMutex.Unlock()
	request, isRequest := message.(*jsonrpc.Request)
	switch {
	case !isRequest:
	case request.IsCall() && r.pending[request.ID] != nil:
		return fmt.Errorf("request ID %v is already in use", request.ID.Raw())
	case request.IsCall():
		r.pending[request.ID] = line
		line.unansweredCount++
		line.isSubscription = line.isSubscription || request.Method == methodListen
	case request.Method == methodCancelled:
		// A batch is answered in full, with an error for its cancelled request.
		cancelled := r.pending[decodeID(findMember(request.Params, "requestId"))]
		if cancelled != nil && !cancelled.isBatch {
			cancelled.isCancelled = true
		}
	}
	return nil
}

// writeMessage writes a message from the server, or buffers it for its batch.
func (r *responder) writeMessage(message jsonrpc.Message) error {
	text, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	response, isResponse := message.(*jsonrpc.Response)
	if !isResponse {
		return r.writeLine(text)
	}
	line := r.recordResponse(response.ID, text)
	if line == nil {
		return nil
	}
	if !line.isSubscription {
		defer r.outstanding.Done()
	}
	return r.writeResponses(line)
}

// recordResponse returns the line of request id if text was its last response.
func (r *responder) recordResponse(id jsonrpc.ID, text []byte) *pendingLine {
	r.stateMutex.Lock()
	defer r.stateMutex.Unlock()
	line := r.pending[id]
	if line == nil {
		return nil
	}
	delete(r.pending, id)
	line.responses = append(line.responses, text)
	line.unansweredCount--
	if line.unansweredCount > 0 {
		return nil
	}
	return line
}

func (r *responder) writeResponses(line *pendingLine) error {
	switch {
	case line.isCancelled || len(line.responses) == 0:
		return nil
	case line.isBatch:
		return r.writeLine(slices.Concat([]byte("["), bytes.Join(line.responses, []byte(",")), []byte("]")))
	}
	return r.writeLine(line.responses[0])
}

func (r *responder) writeLine(text []byte) error {
	r.writeMutex.Lock()
	defer r.writeMutex.Unlock()
	_, err := r.output.Write(append(text, '\n'))
	return err
}

// waitForResponses waits until every accepted call is answered, or closed is closed.
func (r *responder) waitForResponses(closed <-chan struct{}) {
	answered := make(chan struct{})
	go func() {
		r.outstanding.Wait()
		close(answered)
	}()
	select {
	case <-answered:
	case <-closed:
	}
}

// encodeError returns the error response to request. Its ID is null, as JSON-RPC
// specifies, unless request has a valid ID before its first syntax error.
func encodeError(request []byte, code int, cause error) []byte {
	id := findMember(request, "id")
	if !decodeID(id).IsValid() {
		id = []byte("null")
	}
	message := rawjson.AppendQuoted(nil, fmt.Sprintf("%.200s", cause))
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, id, code, message)
}

// findMember returns the value of name in object, which may be malformed, or nil.
func findMember(object []byte, name string) (value []byte) {
	_, _ = rawjson.ScanObject(object, func(member rawjson.Member) {
		if string(member.Name()) == name {
			value = member.Value
		}
	})
	return value
}

// decodeID returns the zero ID unless text is a JSON string or integer.
func decodeID(text []byte) (id jsonrpc.ID) {
	if bytes.HasPrefix(text, []byte(`"`)) {
		id, _ = jsonrpc.MakeID(string(rawjson.Unquote(text)))
	} else {
		id, _ = jsonrpc.MakeID(json.Number(text))
	}
	return id
}
