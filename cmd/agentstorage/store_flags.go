package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/internal/mcpserver"
	"github.com/agentstorage/agentstorage/internal/since"
	"github.com/agentstorage/agentstorage/itemstore"
)

// normalizeKebabCase accepts a flag spelled as the tool argument: --parentId for --parent-id.
func normalizeKebabCase(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	var normalized strings.Builder
	for _, character := range name {
		if unicode.IsUpper(character) {
			normalized.WriteByte('-')
		}
		normalized.WriteRune(unicode.ToLower(character))
	}
	return pflag.NormalizedName(normalized.String())
}

// schedulingFlags are the scheduling settings of store, call and mcp.
type schedulingFlags struct {
	doneStatuses listValue
	maxAttempts  int // also goes into each claim, so that other processes apply it
}

func addSchedulingFlags(flags *pflag.FlagSet) *schedulingFlags {
	f := &schedulingFlags{}
	flags.Var(&f.doneStatuses, "done-status", "count a blocker as finished with one of `STATUS,...` (default done,completed,closed)")
	flags.IntVar(&f.maxAttempts, "max-attempts", 0, "fail a claimed item after `N` consecutive retries or expired leases (default 5)")
	return f
}

func (f *schedulingFlags) buildStoreOptions() (options []itemstore.Option) {
	if f.doneStatuses != nil {
		options = append(options, itemstore.DoneStatuses(f.doneStatuses...))
	}
	if f.maxAttempts != 0 {
		options = append(options, itemstore.MaxAttempts(f.maxAttempts))
	}
	return options
}

// filterFlags are the flags that select items.
type filterFlags struct {
	filter itemstore.Filter
	prefix string
}

func addFilterFlags(cmd *cobra.Command, prefix string) *filterFlags {
	f := &filterFlags{prefix: prefix}
	filter, flags := &f.filter, cmd.Flags()
	flags.Var((*textValue)(&filter.Type), prefix+"type", "only items of this `TYPE`")
	flags.Var((*textValue)(&filter.Status), prefix+"status", "only items with this `STATUS`, or one of a comma-separated list")
	flags.Var((*listValue)(&filter.Statuses), prefix+"statuses", "only items with one of `STATUS,...`")
	flags.Var((*textValue)(&filter.ParentID), prefix+"parent-id", "only children of the item `ID`")
	flags.Var((*textValue)(&filter.Tag), prefix+"tag", "only items with this `TAG`")
	flags.Var((*listValue)(&filter.Tags), prefix+"tags", "only items with all of `TAG,...`")
	flags.StringSliceVar(&filter.IDs, prefix+"ids", nil, "only the items `ID,...`")
	flags.Var((*textValue)(&filter.Key), prefix+"key", "only the item with this `KEY`")
	flags.Var((*textValue)(&filter.CreatedBy), prefix+"created-by", "only items created by the agent `NAME`")
	flags.Var((*textValue)(&filter.Holder), prefix+"holder", "only items leased by the agent `NAME`")
	flags.BoolVar(&filter.Ready, prefix+"ready", false, "only items that are not blocked, delayed or leased")
	flags.Var((*whereValue)(&filter.Where), prefix+"where", "only items whose data has `KEY=VALUE`; also != > >= < <= (repeatable)")
	shorthand := "q"
	if prefix != "" {
		shorthand = ""
	}
	flags.VarP((*textValue)(&filter.Q), prefix+"q", shorthand, "only items with `TEXT` in their title, type, tags or data")
	flags.Var(timeValue{&filter.Since, since.Parse}, prefix+"since", "only items updated since `WHEN`: 12h, 7d, a date or a timestamp")
	flags.Var(timeValue{&filter.Before, since.Parse}, prefix+"older-than", "only items last updated before `WHEN`")
	return f
}

func (f *filterFlags) isEmpty() bool { return reflect.ValueOf(f.filter).IsZero() }

// buildFilter moves a list that was given as --status to Filter.Statuses.
func (f *filterFlags) buildFilter() (itemstore.Filter, error) {
	filter := f.filter
	statuses := itemutil.SplitStatuses(filter.Status)
	if len(statuses) == 1 {
		return filter, nil
	}
	if filter.Statuses != nil {
		return filter, usageErrorf("--%[1]sstatus and --%[1]sstatuses are both lists; give only one", f.prefix)
	}
	filter.Status, filter.Statuses = "", statuses
	return filter, nil
}

// patchFlags are the flags that set an item's fields.
type patchFlags struct {
	patch            itemstore.Patch
	data, appendData textValue
	flags            *pflag.FlagSet
	prefix           string
}

// addFieldFlags adds the flags that apply to a new item as well as an existing one.
func addFieldFlags(cmd *cobra.Command, prefix string) *patchFlags {
	f := &patchFlags{flags: cmd.Flags(), prefix: prefix}
	f.flags.StringVar(&f.patch.Type, prefix+"type", "", "set the `TYPE`")
	f.flags.StringVar(&f.patch.Status, prefix+"status", "", "set the `STATUS`")
	f.flags.StringVar(&f.patch.Title, prefix+"title", "", "set the `TITLE`")
	f.flags.StringVar(&f.patch.ParentID, prefix+"parent-id", "", "set the parent's `ID`")
	f.flags.StringSliceVar(&f.patch.Tags, prefix+"tags", nil, "set the tags to `TAG,...`")
	f.flags.Var(&f.data, prefix+"data", "set data keys from a `JSON` object, @FILE, or - for stdin")
	f.flags.IntVar(&f.patch.Priority, prefix+"priority", 0, "set the priority to `N`; the highest is claimed first")
	f.flags.Var((*listValue)(&f.patch.BlockedBy), prefix+"blocked-by", "allow no claim until the items `ID,...` are done")
	f.flags.Var(timeValue{&f.patch.NotBefore, since.ParseFuture}, prefix+"not-before", "allow no claim before `WHEN`: 10m from now, a date or a timestamp")
	return f
}

// addPatchFlags adds the field flags, and those that edit an existing item.
func addPatchFlags(cmd *cobra.Command, prefix string) *patchFlags {
	f := addFieldFlags(cmd, prefix)
	f.flags.Var((*listValue)(&f.patch.AddTags), prefix+"add-tags", "add the tags `TAG,...`")
	f.flags.Var((*listValue)(&f.patch.RemoveTags), prefix+"remove-tags", "remove the tags `TAG,...`")
	f.flags.Var(&f.appendData, prefix+"append", "append to arrays in the data, from a `JSON` object of arrays, @FILE or -")
	f.flags.StringSliceVar(&f.patch.Unset, prefix+"unset", nil, "remove `FIELD,...`, such as title, blockedBy or data.KEY")
	f.flags.StringVar(&f.patch.Note, prefix+"note", "", "record `TEXT` in the item's history")
	return f
}

// readPatch returns the patch that the flags describe. It may read a file or stdin.
func (f *patchFlags) readPatch(ctx context.Context, a *app) (patch itemstore.Patch, err error) {
	patch = f.patch
	patch.Tags = nil // like any empty field, an empty --tags removes nothing
	for _, tag := range f.patch.Tags {
		if trimmed := strings.TrimSpace(tag); trimmed != "" {
			patch.Tags = append(patch.Tags, trimmed)
		}
	}
	for _, text := range slices.Concat([]string{patch.Type, patch.Status, patch.Title, patch.ParentID, patch.Note}, patch.Tags) {
		if !utf8.ValidString(text) {
			return patch, usageErrorf("%.60q: %w", text, errNotUTF8)
		}
	}
	if patch.Priority == 0 && f.flags.Changed(f.prefix+"priority") {
		patch.Unset = append(patch.Unset, "priority")
	}
	if f.data == "-" && f.appendData == "-" {
		return patch, usageErrorf("only one of --%[1]sdata and --%[1]sappend can read stdin", f.prefix)
	}
	if f.data != "" {
		patch.Data, err = a.readObjectFlag(ctx, f.prefix+"data", string(f.data), `{"score": 5}`)
	}
	if f.appendData != "" && err == nil {
		patch.Append, err = a.readObjectFlag(ctx, f.prefix+"append", string(f.appendData), `{"notes": ["text"]}`)
	}
	return patch, err
}

// readObjectFlag returns the JSON object in a flag's value, in @FILE, or on stdin for "-".
func (a *app) readObjectFlag(ctx context.Context, name, value, example string) (text json.RawMessage, err error) {
	text = json.RawMessage(value)
	if path, isFile := strings.CutPrefix(value, "@"); isFile || path == "-" {
		text, err = a.readJSONInput(ctx, path, mcpserver.MaxRequestSize)
	}
	if err == nil && !utf8.Valid(text) {
		err = errNotUTF8
	}
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", name, err)
	}
	var object *struct{}
	err = json.Unmarshal(text, &object)
	if syntaxErr, isSyntaxErr := errors.AsType[*json.SyntaxError](err); isSyntaxErr {
		return nil, usageErrorf("--%s must be a JSON object, such as '%s': %w at byte %d", name, example, err, syntaxErr.Offset)
	}
	if err != nil || object == nil {
		return nil, usageErrorf("--%s must be a JSON object, such as '%s'", name, example)
	}
	return text, nil
}

// conditionFlags are the flags that guard an update or a delete.
type conditionFlags struct {
	status, leaseToken textValue
	where              whereValue
	updatedAt          time.Time
	force              bool
}

func addConditionFlags(cmd *cobra.Command) *conditionFlags {
	f, flags := &conditionFlags{}, cmd.Flags()
	flags.Var(&f.status, "if-status", "only if the item has this `STATUS`")
	flags.Var(&f.where, "if-where", "only if its data has `KEY=VALUE`; also != > >= < <= (repeatable)")
	flags.Var(timeValue{&f.updatedAt, since.Parse}, "if-updated-at", "only if it was last updated at exactly `TIME`")
	flags.Var(&f.leaseToken, "if-lease", "only if `TOKEN` is that of its lease")
	flags.BoolVar(&f.force, "force", false, "override the item's lease, or delete an unfinished blocker")
	return f
}

func (f *conditionFlags) buildConditions() (conditions []itemstore.Condition) {
	if f.status != "" {
		conditions = append(conditions, itemstore.IfStatus(string(f.status)))
	}
	if f.where != nil {
		conditions = append(conditions, itemstore.IfWhere(f.where))
	}
	if !f.updatedAt.IsZero() {
		conditions = append(conditions, itemstore.IfUpdatedAt(f.updatedAt))
	}
	if f.leaseToken != "" {
		conditions = append(conditions, itemstore.IfLease(string(f.leaseToken)))
	}
	if f.force {
		conditions = append(conditions, itemstore.Force())
	}
	return conditions
}
