package terminal_test

import (
	"log"
	"os"

	"github.com/agentstorage/agentstorage/internal/terminal"
)

func Example() {
	table := terminal.NewTable("TITLE", "ITEMS")
	table.AddRow("Tide pools", terminal.FormatNumber(1200))
	table.AddRow("\x1b[2J", terminal.FormatNumber(3))
	if err := table.Print(os.Stdout); err != nil {
		log.Fatal(err)
	}
	// Output:
	// TITLE       ITEMS
	// Tide pools  1,200
	// \x1b[2J     3
}
