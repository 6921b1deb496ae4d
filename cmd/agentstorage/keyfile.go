package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/logset"
)

// A keyFileFlag is a flag that names the key file of encrypted logs.
type keyFileFlag struct {
	cmd        *cobra.Command
	name, path string
}

// addKeyFileFlag adds --key-file to cmd.
func addKeyFileFlag(cmd *cobra.Command) *keyFileFlag {
	return addNamedKeyFileFlag(cmd, "key-file", "the logs are encrypted with the keys in `FILE`")
}

func addNamedKeyFileFlag(cmd *cobra.Command, name, usage string) *keyFileFlag {
	f := &keyFileFlag{cmd: cmd, name: name}
	cmd.Flags().StringVar(&f.path, name, "", usage)
	return f
}

// readKeyring returns nil if the flag is not set. An empty path, as from
// --key-file=$UNSET, is an error and never means plaintext.
func (f *keyFileFlag) readKeyring() (*encrypt.Keyring, error) {
	if !f.cmd.Flags().Changed(f.name) {
		return nil, nil
	}
	if f.path == "" {
		return nil, usageErrorf("--%s is empty", f.name)
	}
	keys, err := encrypt.ReadKeyFile(f.path)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", f.name, err)
	}
	return keys, nil
}

// logsetOptions returns the options that open a set or a log with the keys, if the flag is set.
func (f *keyFileFlag) logsetOptions() ([]logset.Option, error) {
	keys, err := f.readKeyring()
	if keys == nil {
		return nil, err
	}
	return []logset.Option{logset.Transform(keys)}, nil
}
