package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/chatformat"
	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/transcript"
)

const (
	// The search for a title reads pages from the start of a log, up to maxHeadSize
	// bytes or maxHeadEntries entries, and the last tailEntryCount of a session file.
	headPageSize   = 4 << 10
	maxHeadSize    = 1 << 20
	maxHeadEntries = 64
	tailEntryCount = 16

	maxTitleLength     = 120
	maxCachedSummaries = 4096
)

// A summary is what a list shows of a log. Its texts are safe to put in a line.
type summary struct {
	// Title is empty if the log has no title and no user message.
	Title string
	// Directory is the working directory of a coding agent's session.
	Directory string
	Error     string
}

// A summaryCache holds what was read from logs' entries, until they change.
type summaryCache struct {
	mu      sync.Mutex
	entries map[string]cachedSummary
}

type cachedSummary struct {
	summary
	modified time.Time
}

func (c *summaryCache) get(info logset.Info) (summary, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached, exists := c.entries[info.ID]
	return cached.summary, exists && !info.Modified.IsZero() && cached.modified.Equal(info.Modified)
}

func (c *summaryCache) put(info logset.Info, s summary) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || len(c.entries) >= maxCachedSummaries {
		c.entries = map[string]cachedSummary{}
	}
	c.entries[info.ID] = cachedSummary{s, info.Modified}
}

// loadSummary describes a log. The title is the first of: "title" in its metadata,
// the name that its agent recorded, and its first user message.
func (h *Handler) loadSummary(ctx context.Context, id string) (summary, logset.Info) {
	info, err := h.set.Stat(ctx, id)
	if err != nil {
		return summary{Error: describeError(err)}, info
	}
	result, isCached := h.summaries.get(info)
	if !isCached {
		result, err = h.readSummary(ctx, id)
		if err == nil {
			h.summaries.put(info, result)
		} else {
			result.Error = describeError(err)
		}
	}
	var metadata struct{ Title string }
	if json.Unmarshal(info.Metadata, &metadata) == nil {
		result.Title = cmp.Or(formatTitle(metadata.Title), result.Title)
	}
	return result, info
}

func describeError(err error) string {
	if errors.Is(err, agentstorage.ErrEncrypted) {
		return "This log is encrypted. Start serve with --key-file (in Go, pass logset.Transform)."
	}
	return web.FormatLine(600, err.Error())
}

func (h *Handler) readSummary(ctx context.Context, id string) (summary, error) {
	log, err := h.set.Log(id)
	if err != nil {
		return summary{}, err
	}
	var builder summaryBuilder
	cursor := agentstorage.Start
	for size, entryCount := 0, 0; builder.firstMessage == "" && size < maxHeadSize && entryCount < maxHeadEntries; {
		page, err := log.Raw().Next(ctx, cursor, headPageSize)
		if err != nil {
			return builder.build(), err
		}
		for _, entry := range page.Entries {
			builder.addEntry(entry)
			size += len(entry)
			entryCount++
		}
		if page.More == nil {
			return builder.build(), nil
		}
		cursor = page.End
	}
	if builder.directory == "" {
		return builder.build(), nil // only session files record a name in later entries
	}
	tail, err := agentstorage.Tail(ctx, log, tailEntryCount)
	for _, entry := range tail {
		builder.addSessionFields(entry)
	}
	return builder.build(), err
}

type summaryBuilder struct {
	customName, generatedName, firstMessage, directory string
}

func (b *summaryBuilder) build() summary {
	return summary{
		Title:     cmp.Or(formatTitle(b.customName), formatTitle(b.generatedName), b.firstMessage),
		Directory: web.FormatLine(web.MaxLineLength, b.directory),
	}
}

func (b *summaryBuilder) addEntry(entry json.RawMessage) {
	b.addSessionFields(entry)
	if b.firstMessage != "" {
		return
	}
	if message, _ := transcript.Parse(entry); message.Role == transcript.RoleUser {
		_, text := chatformat.SplitContext(message)
		b.firstMessage = formatTitle(text)
	}
}

// addSessionFields collects the names and the working directory that Claude Code, Codex and pi record.
func (b *summaryBuilder) addSessionFields(entry json.RawMessage) {
	const maxRecordSize = 256 << 10
	if len(entry) > maxRecordSize {
		return
	}
	var record struct {
		Type, Cwd, Name, CustomTitle, AITitle string
		Payload                               struct {
			Cwd        string
			ThreadName string `json:"thread_name"`
		}
	}
	_ = json.Unmarshal(entry, &record) // a field of another type stays empty
	if record.Type != "session_info" {
		record.Name = ""
	}
	b.customName = cmp.Or(record.CustomTitle, record.Name, record.Payload.ThreadName, b.customName)
	b.generatedName = cmp.Or(record.AITitle, b.generatedName)
	b.directory = cmp.Or(b.directory, record.Cwd, record.Payload.Cwd)
}

func formatTitle(text string) string { return formatOneLine(maxTitleLength, text) }

// formatOneLine returns the start of text with its white space collapsed.
func formatOneLine(maxLength int, text string) string {
	start := web.Truncate(4*maxLength, strings.TrimSpace(text))
	return web.FormatLine(maxLength, strings.Join(strings.Fields(start), " "))
}
