package project

import (
	"cmp"
	"fmt"
	"path/filepath"
)

// A storeLocation is a store's directory and backend.
type storeLocation struct {
	parent  storeDirectory
	name    string
	backend backend
}

func (l storeLocation) exists() bool { return !l.backend.isZero() }

func (l storeLocation) withBackend(b backend) storeLocation {
	l.backend = b
	return l
}

func (l storeLocation) getDirectory() string {
	return filepath.Join(l.parent.path, filepath.FromSlash(l.name))
}

// getFilePath returns the path of the items, or of the marker.
func (l storeLocation) getFilePath() string {
	return filepath.Join(l.getDirectory(), l.backend.fileName)
}

func (l storeLocation) getInfo() Info {
	info := Info{Name: l.name, Backend: l.backend.kind, Location: l.backend.name}
	if l.backend.isFile() {
		info.Location = l.getFilePath()
	}
	return info
}

func (l storeLocation) String() string {
	switch {
	case l.backend.isFile():
		return fmt.Sprintf("on disk (%s)", l.getFilePath())
	case pathExists(l.getFilePath()):
		return fmt.Sprintf("at %v (as marked in %s)", l.backend, l.getFilePath())
	}
	return "at " + l.backend.String()
}

// reconcileBackend returns the location that an agent must use, given the
// backend that it requested.
func (l storeLocation) reconcileBackend(requested backend) (storeLocation, error) {
	switch {
	case !l.exists():
		return l.withBackend(requested), nil
	case l.backend.isCompatible(requested):
		l.backend.schema = cmp.Or(l.backend.schema, requested.schema)
		return l, nil
	case l.backend.isFile() && requested.isFile():
		return l, nil
	}
	requestedText, remedy := requested.String(), "that URL"
	if l.backend.schema != "" {
		remedy += " with that schema first in its search_path"
	}
	if requested.isFile() {
		requestedText += " on disk"
	}
	if l.backend.isFile() {
		remedy = l.backend.name
	}
	return storeLocation{}, fmt.Errorf("%w: store %q is kept %v, but the requested backend is %s; set the backend or %s to %s, or move the store by export and import",
		ErrBackend, l.name, l, requestedText, EnvBackend, remedy)
}

// newSplitError reports that the store also has the file of another backend.
func (l storeLocation) newSplitError(other backend) error {
	return fmt.Errorf("%w: store %q is both %v and %v; stop its agents, move one of the two files away, and import its items if you need them",
		ErrBackend, l.name, l, l.withBackend(other))
}

func (l storeLocation) newNoStoreError() error {
	return fmt.Errorf("%w: %q (looked in %s)", ErrNoStore, l.name, l.getDirectory())
}
