package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// stdinArgument is the LOCATION that names standard input.
const stdinArgument = "-"

// logFlags are the flags that say how to open a command's logs.
type logFlags struct {
	app          *app
	cmd          *cobra.Command
	maxEntrySize int
	skipCorrupt  bool
	keyFile      *keyFileFlag
	keyPrefix    string
}

// addLogFlags adds --max-entry-size and --key-file to cmd.
func (a *app) addLogFlags(cmd *cobra.Command) *logFlags {
	f := &logFlags{app: a, cmd: cmd, keyFile: addKeyFileFlag(cmd)}
	cmd.Flags().IntVar(&f.maxEntrySize, "max-entry-size", base.DefaultMaxEntrySize, "accept entries of up to `BYTES`")
	cmd.Args = validateLogArgs
	return f
}

func (f *logFlags) addSkipCorruptFlag() {
	f.cmd.Flags().BoolVar(&f.skipCorrupt, "skip-corrupt", false, "skip the corrupt lines of a JSON Lines file, and report each on stderr")
}

func (f *logFlags) addKeyPrefixFlag() {
	f.cmd.Flags().StringVar(&f.keyPrefix, "key-prefix", "", "in a set with a key for each user, the key is for the IDs that start with `PREFIX`")
}

// addIDFlag adds the flag that makes an argument a set and selects one of its logs.
func (f *logFlags) addIDFlag(name, argumentName string) {
	f.cmd.Flags().String(name, "", "treat "+argumentName+" as a set, and use its log `ID`")
}

// A logTarget is a log or a set as the command line gave it.
type logTarget struct {
	location  driver.Location
	id        string // if the target is one log of a set
	options   driver.Options
	keys      *encrypt.Keyring // may be nil
	keyPrefix string           // see logset.KeyPrefix
}

func (t logTarget) String() string {
	if t.id != "" {
		return fmt.Sprintf("%q in %s", t.id, t.location.Name)
	}
	return t.location.Name
}

// parseTarget parses a location, and reads the key file.
func (f *logFlags) parseTarget(text string, kind driver.Kind) (logTarget, error) {
	if f.maxEntrySize <= 0 {
		return logTarget{}, usageErrorf("--max-entry-size must be positive, got %d", f.maxEntrySize)
	}
	if text == stdinArgument {
		return logTarget{}, usageErrorf("only log cat reads a log from stdin; to store that input, pipe it to log append")
	}
	location, err := driver.Parse(text, kind)
	if err != nil {
		return logTarget{}, usageErrorf("%w", err)
	}
	if location.Sharing == driver.InMemory {
		return logTarget{}, usageErrorf("a %s: location is in the memory of one program, where no command can reach it", location.Scheme)
	}
	target := logTarget{location: location, options: driver.DefaultOptions(), keyPrefix: f.keyPrefix}
	target.options.MaxEntrySize, target.options.Logger = f.maxEntrySize, f.app.newLogger()
	target.keys, err = f.keyFile.readKeyring()
	return target, err
}

// parseLog parses the location of one log, which is that of a set if idFlag is given.
func (f *logFlags) parseLog(text, idFlag string) (logTarget, error) {
	if flag := f.cmd.Flags().Lookup(idFlag); flag.Changed {
		return f.parseLogOfSet(text, idFlag, flag.Value.String())
	}
	target, err := f.parseTarget(text, driver.KindLog)
	switch {
	case err == nil || target.location.Name != "":
		return target, err
	case isDirectory(text) && idFlag == "id":
		return target, usageErrorf("%s is a directory; for a log of that set, add --id", text)
	case isDirectory(text):
		return target, usageErrorf("%s is a directory; for a log of that set, add --%s; for all of them, use log copy-set", text, idFlag)
	}
	// The extension of a compressed log shows no format.
	if formatErr := diagnoseCompressedFile(text); formatErr != nil {
		return target, fmt.Errorf("%s: %w", text, formatErr)
	}
	return target, err
}

func (f *logFlags) parseLogOfSet(text, idFlag, id string) (logTarget, error) {
	target, err := f.parseTarget(text, driver.KindSet)
	if err != nil {
		return logTarget{}, err
	}
	if err := driver.ValidateID(id); err != nil {
		return logTarget{}, usageErrorf("--%s: %w", idFlag, err)
	}
	target.id = id
	return target, nil
}

// diagnoseCompressedFile returns nil unless path is a compressed regular file.
func diagnoseCompressedFile(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil // the caller has an error of its own
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, rawjson.HeadSize)) // a partial head is enough
	formatErr, ok := errors.AsType[*rawjson.FormatError](rawjson.DiagnoseFormat(head, rawjson.FormatLines, path))
	if !ok || formatErr.Actual != rawjson.FormatCompressed {
		return nil
	}
	return formatErr
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
