package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/terminal"
)

// openTextInput opens a file, or stdin for "-", as UTF-8 with no byte order mark.
func (a *app) openTextInput(ctx context.Context, path string) (io.ReadCloser, error) {
	var file io.ReadCloser
	if path == "-" {
		file = a.openStdin(ctx)
	} else {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(file, unicode.BOMOverride(transform.Nop)), file}, nil
}

// readJSONInput reads what openTextInput opens, up to limit bytes. It is nil if blank.
func (a *app) readJSONInput(ctx context.Context, path string, limit int64) (json.RawMessage, error) {
	r, err := a.openTextInput(ctx, path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("the JSON is over the limit of %s", terminal.FormatBytes(limit))
	}
	return bytes.Trim(text, rawjson.Space), err
}
