package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/itemstore"
)

func (c storeCommands) exportCommand() *cobra.Command {
	cmd := c.setStoreAction(&cobra.Command{
		Use:   "export NAME",
		Short: "Print every item, in the items.json format",
		Example: `  agentstorage store export content > content.json
  agentstorage store export content | agentstorage store import archive --backend jsonl`,
	}, openReadOnly, func(ctx context.Context, store *itemstore.Store, _ []string) error {
		output := terminal.NewJSONWriter(c.stdout)
		if !terminal.IsTerminal(c.stdout) {
			progress := c.startProgress("Exporting", "")
			defer progress.Stop()
			output = io.MultiWriter(output, progress)
		}
		return store.Export(ctx, output)
	})
	cmd.Flag("json").Hidden = true // the output is always JSON
	return cmd
}

func (c storeCommands) importCommand() *cobra.Command {
	cmd := c.setStoreAction(&cobra.Command{
		Use:   "import NAME [FILE]",
		Short: "Add the items of an items.json, keeping their IDs and times",
		Long: `Add the items of an items.json, from FILE or stdin: all of them or none. An item
that the store already has is skipped, and is an error if it differs.`,
		Example: `  agentstorage store import content content.json
  agentstorage store export content | agentstorage store import archive --backend jsonl`,
	}, openOrCreate, c.importItems)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 1 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return c.flags.completeStoreName(cmd, args, prefix)
	}
	return cmd
}

// jsonLinesRemedy converts one object per line, such as an issue tracker's
// export, to items. Every other field goes into the item's data.
const jsonLinesRemedy = `To import one item per line, pipe the file through this, and then into 'store import NAME':
  jq -s '{version: 1, items: map({id: (.id // error("a line has no id") | tostring), title, status, type: (.type // .issue_type), createdAt: (.createdAt // .created_at // (now | todate)), updatedAt: (.updatedAt // .updated_at // (now | todate)), data: del(.id, .title, .status, .createdAt, .created_at, .updatedAt, .updated_at)})}'
To copy a store's own items.jsonl, use 'store export' instead.`

func (c storeCommands) importItems(ctx context.Context, store *itemstore.Store, args []string) error {
	if len(args) == 1 && c.interactive {
		return usageErrorf("give a FILE, or send one to stdin")
	}
	path, sourceName := "-", "stdin"
	if len(args) == 2 && args[1] != "-" {
		path, sourceName = args[1], args[1]
	}
	input, err := c.openTextInput(ctx, path)
	if err != nil {
		return err
	}
	defer input.Close()

	progress := c.startProgress("Importing", "")
	report, err := store.ImportWithReport(ctx, io.TeeReader(input, progress))
	progress.Stop()
	if errors.Is(err, itemstore.ErrJSONLines) {
		return fmt.Errorf("%s: %w\n%s", sourceName, err, jsonLinesRemedy)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", sourceName, err)
	}
	if len(report.UnknownFields) > 0 {
		c.printStatusf(`Warning: these are not item fields, so only 'store export' shows them: %.1000s. To read and search them, import them inside "data".`,
			strings.Join(report.UnknownFields, ", "))
	}
	if c.jsonOutput {
		return c.printJSON(map[string]int{"imported": report.Added})
	}
	return c.printResultf("Imported %s.", terminal.FormatCount(report.Added, "new item"))
}
