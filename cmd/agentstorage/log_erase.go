package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/terminal"
)

func (a *app) logClearCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear LOCATION",
		Short: "Delete every entry, even of a corrupt log",
		Example: `  agentstorage log clear session.jsonl
  agentstorage log clear 'bolt:agent.db?prefix=assistant' --yes`,
	}
	a.addJSONFlag(cmd)
	a.addYesFlag(cmd)
	return a.addLogFlags(cmd).setLogAction(accessModify, func(ctx context.Context, log openedLog) error {
		if err := a.confirmAction(ctx, "delete every entry of %s", log); err != nil {
			return err
		}
		if err := log.Clear(ctx); err != nil {
			return err
		}
		return a.printLogResult(map[string]bool{"cleared": true}, "Cleared %s", log)
	})
}

func (a *app) logRedactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "redact LOCATION",
		Short: "Replace a secret wherever an entry has it",
		Long: `Replace every match in the string values of a log's entries, however it is escaped.
All else keeps its bytes. The change is atomic and keeps concurrent appends, and
the old text is erased from the log's files.`,
		Example: `  agentstorage log redact session.jsonl --pattern 'sk-[A-Za-z0-9_-]{20,}'
  agentstorage log redact data/chats --id user-7/chat-42 --text-file leaked.txt --yes`,
	}
	match := addMatchFlags(cmd)
	replacement := cmd.Flags().String("with", "[REDACTED]", "replace each match with `TEXT`")
	cmd.MarkFlagsOneRequired(matchFlagNames...)
	isDryRun := a.addRewriteFlags(cmd)
	return a.addLogFlags(cmd).setLogAction(accessModify, func(ctx context.Context, log openedLog) error {
		pattern, err := match.compilePattern(ctx, a)
		if err != nil {
			return err
		}
		remainingEntries := map[int]bool{}
		err = a.rewriteLog(ctx, log, "redact", *isDryRun, func(entryNumber int, entry json.RawMessage) (json.RawMessage, error) {
			redacted, hasOtherMatch, err := redactStrings(entry, pattern, *replacement)
			if hasOtherMatch {
				remainingEntries[entryNumber] = true
			}
			return redacted, err
		})
		if err == nil && len(remainingEntries) > 0 {
			return fmt.Errorf("an object key or a number still matches in %s, and redact changes only string values; log drop deletes such entries",
				terminal.FormatCount(len(remainingEntries), "entry"))
		}
		if err != nil {
			return err
		}
		return errors.Join(log.requireNoQuarantineMatch(pattern), log.requireNoMetadataMatch(ctx, pattern))
	})
}

func (a *app) logDropCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drop LOCATION",
		Short: "Delete some entries, by number or by their text",
		Long: `Delete the entries with the given numbers, or those in which a string, key or number
matches. Entries are numbered from 1, as the lines of log cat are. The change is
atomic and keeps concurrent appends, and the entries are erased from the log's files.`,
		Example: `  agentstorage log drop session.jsonl --entry 7,12-15
  agentstorage log drop data/chats --id user-7/chat-42 --text 'my address' --dry-run`,
	}
	match := addMatchFlags(cmd)
	var ranges entryRanges
	cmd.Flags().Func("entry", "select the entries with these `NUMBERS`, such as 7,12-15", ranges.parse)
	cmd.MarkFlagsOneRequired(append([]string{"entry"}, matchFlagNames...)...)
	for _, name := range matchFlagNames {
		cmd.MarkFlagsMutuallyExclusive("entry", name)
	}
	isDryRun := a.addRewriteFlags(cmd)
	return a.addLogFlags(cmd).setLogAction(accessModify, func(ctx context.Context, log openedLog) error {
		pattern, err := match.compilePattern(ctx, a)
		if err != nil {
			return err
		}
		if err := ranges.requireWithinLog(ctx, log); err != nil {
			return err
		}
		err = a.rewriteLog(ctx, log, "drop", *isDryRun, func(entryNumber int, entry json.RawMessage) (json.RawMessage, error) {
			isSelected := ranges.contains(entryNumber)
			if pattern != nil {
				isSelected, err = containsMatch(entry, pattern)
			}
			if isSelected {
				return nil, err
			}
			return entry, err
		})
		if err != nil || pattern == nil {
			return err
		}
		return errors.Join(log.requireNoQuarantineMatch(pattern), log.requireNoMetadataMatch(ctx, pattern))
	})
}

// requireNoQuarantineMatch fails if the log's quarantine file has a match. A
// rewrite deletes that file only if it changes an entry.
func (l openedLog) requireNoQuarantineMatch(pattern *regexp.Regexp) error {
	path := agentstorage.GetCapabilities(l.stored).Path
	if path == "" {
		return nil
	}
	file, err := os.Open(path + logfile.DamagedSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if pattern.MatchReader(bufio.NewReader(file)) {
		return fmt.Errorf("the quarantine file %q still matches; delete it", file.Name())
	}
	return nil
}

// requireNoMetadataMatch fails if the metadata of a set's log has a match, as a
// title taken from a message may.
func (l openedLog) requireNoMetadataMatch(ctx context.Context, pattern *regexp.Regexp) error {
	if l.id == "" {
		return nil
	}
	return l.withSet(ctx, accessModify, func(set openedSet) error {
		info, err := set.Stat(ctx, l.id)
		if err != nil || info.Metadata == nil {
			return err
		}
		hasMatch, err := containsMatch(info.Metadata, pattern)
		if hasMatch {
			return fmt.Errorf("the metadata of %s still matches, and this command changes only entries; replace it with Set.SetMetadata", l)
		}
		return err
	})
}

// addRewriteFlags adds --json, --yes and --dry-run to cmd, and returns the last.
func (a *app) addRewriteFlags(cmd *cobra.Command) *bool {
	a.addJSONFlag(cmd)
	a.addYesFlag(cmd)
	return cmd.Flags().Bool("dry-run", false, "print the entries that would be changed, and change nothing")
}

// An entryRewriter is the function of agentstorage.Rewrite, with the entry's number from 1.
type entryRewriter func(entryNumber int, entry json.RawMessage) (json.RawMessage, error)

// rewriteLog confirms and applies a rewrite. verb is "redact" or "drop".
func (a *app) rewriteLog(ctx context.Context, log openedLog, verb string, isDryRun bool, rewrite entryRewriter) error {
	if isDryRun {
		_, err := previewRewrite(ctx, log, rewrite, newJSONLinesPrinter(a.stdout))
		return err
	}
	var confirmed *rewritePreview
	if !a.assumeYes {
		preview, err := previewRewrite(ctx, log, rewrite, func([]json.RawMessage) error { return nil })
		if err == nil && len(preview.checksums) > 0 {
			err = a.confirmAction(ctx, "%s %s of the %s in %s", verb,
				terminal.FormatNumber(len(preview.checksums)), terminal.FormatCount(preview.entryCount, "entry"), log)
		}
		if err != nil {
			return err
		}
		confirmed = &preview
	}
	progress := a.startProgress("Rewriting", "entry")
	changedCount, err := agentstorage.Rewrite(ctx, log.Log, func(entry json.RawMessage) (json.RawMessage, error) {
		progress.Add(1)
		entryNumber := int(progress.Count())
		result, err := rewrite(entryNumber, entry)
		if err == nil && confirmed != nil && !bytes.Equal(result, entry) {
			err = confirmed.requireEntry(entryNumber, entry)
		}
		return result, err
	})
	progress.Stop()
	if err != nil {
		return err
	}
	return a.printLogResult(map[string]int{"changed": changedCount}, "%s %s in %s", pastTenses[verb], terminal.FormatCount(changedCount, "entry"), log)
}

var pastTenses = map[string]string{"redact": "Redacted", "drop": "Dropped"}

// A rewritePreview records which entries a rewrite would change.
type rewritePreview struct {
	entryCount int
	checksums  map[int]uint32 // by entry number
}

// previewRewrite passes to sink the entries that rewrite would change.
func previewRewrite(ctx context.Context, log openedLog, rewrite entryRewriter, sink entrySink) (rewritePreview, error) {
	preview := rewritePreview{checksums: map[int]uint32{}}
	err := scanLog(ctx, log, func(entries []json.RawMessage) error {
		var selected []json.RawMessage
		for _, entry := range entries {
			preview.entryCount++
			result, err := rewrite(preview.entryCount, entry)
			if err != nil {
				return err
			}
			if !bytes.Equal(result, entry) {
				preview.checksums[preview.entryCount] = crc32.ChecksumIEEE(entry)
				selected = append(selected, entry)
			}
		}
		return sink(selected)
	})
	return preview, err
}

// requireEntry fails unless the preview selected this entry. Entry numbers shift
// if another process rewrites the log during the prompt.
func (p *rewritePreview) requireEntry(entryNumber int, entry json.RawMessage) error {
	checksum, isSelected := p.checksums[entryNumber]
	if !isSelected || checksum != crc32.ChecksumIEEE(entry) {
		return fmt.Errorf("%w since the prompt, so nothing was changed; run the command again", agentstorage.ErrConflict)
	}
	return nil
}

// entryRanges are inclusive ranges of entry numbers.
type entryRanges []entryRange

type entryRange struct{ first, last int }

func (r *entryRanges) parse(text string) error {
	for part := range strings.SplitSeq(text, ",") {
		firstText, lastText, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			lastText = firstText
		}
		first, firstErr := strconv.Atoi(firstText)
		last, lastErr := strconv.Atoi(lastText)
		if firstErr != nil || lastErr != nil || first < 1 || last < first {
			return errors.New("expected entry numbers from 1, or ascending ranges, such as 7,12-15")
		}
		*r = append(*r, entryRange{first, last})
	}
	return nil
}

// requireWithinLog fails if a range ends after the log's last entry.
func (r entryRanges) requireWithinLog(ctx context.Context, log openedLog) error {
	if len(r) == 0 {
		return nil
	}
	entryCount := 0
	err := scanLog(ctx, log, func(entries []json.RawMessage) error {
		entryCount += len(entries)
		return nil
	})
	if err != nil {
		return err
	}
	for _, span := range r {
		if span.last > entryCount {
			return fmt.Errorf("--entry %d is out of range: %s has %s; nothing was dropped", span.last, log, terminal.FormatCount(entryCount, "entry"))
		}
	}
	return nil
}

func (r entryRanges) contains(entryNumber int) bool {
	return slices.ContainsFunc(r, func(span entryRange) bool { return span.first <= entryNumber && entryNumber <= span.last })
}
