package project

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// The files in a store's directory. Side files add a suffix to these names.
const (
	jsonFileName  = "items.json"
	jsonlFileName = "items.jsonl"
	lockFileName  = "lock"
	// A marker holds the location of a store that is kept in a catalog.
	markerFileName      = "items.location"
	redisMarkerFileName = "items.redis"
)

// storeFileNames are the files that show a store's backend. A store has one.
var storeFileNames = []string{jsonFileName, jsonlFileName, markerFileName, redisMarkerFileName}

const exampleLocation = "redis://host:6379/0?prefix=myproject"

// A backend is a file format or a catalog. The zero value is the backend of a
// store that does not exist.
type backend struct {
	name     string // the format, or the catalog's location without credentials
	kind     string // for Info.Backend
	fileName string // one of storeFileNames
	// schema is the catalog's SQL schema, percent-encoded. It is empty until the
	// catalog is open, and in a marker that does not record one.
	schema string
}

// schemaSeparator precedes the schema in a marker or a pin.
const schemaSeparator = "\nschema "

var (
	jsonBackend  = backend{name: "json", kind: "json", fileName: jsonFileName}
	jsonlBackend = backend{name: "jsonl", kind: "jsonl", fileName: jsonlFileName}
)

func (b backend) isZero() bool { return b == backend{} }

func (b backend) isFile() bool { return b == jsonBackend || b == jsonlBackend }

// isCompatible reports whether two backends are equal, but for a schema that only one knows.
func (b backend) isCompatible(other backend) bool {
	b.schema = cmp.Or(b.schema, other.schema)
	other.schema = cmp.Or(other.schema, b.schema)
	return b == other
}

func (b backend) String() string {
	if b.schema == "" {
		return b.name
	}
	return fmt.Sprintf("%s in schema %q", b.name, b.schema)
}

// schemePattern needs two characters, since one is a Windows drive letter.
var schemePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+:`)

// parseBackend parses the argument of [Backend]. The location is zero for a file format.
func parseBackend(text string) (backend, driver.Location, error) {
	text = strings.TrimSpace(text)
	switch {
	case text == "" || text == jsonBackend.name:
		return jsonBackend, driver.Location{}, nil
	case text == jsonlBackend.name:
		return jsonlBackend, driver.Location{}, nil
	case !schemePattern.MatchString(text):
		// The text is not quoted, since it may be a mistyped URL with a password.
		return backend{}, driver.Location{}, base.Invalidf(`the backend, given as an option or in %s, must be "json", "jsonl" or a URL like %s`,
			EnvBackend, exampleLocation)
	}
	location, err := driver.Parse(text, driver.KindProject)
	if err == nil {
		err = validateLocation(location)
	}
	if err != nil {
		return backend{}, driver.Location{}, err
	}
	return newCatalogBackend(location), location, nil
}

// validateLocation refuses a location that the processes of a project cannot share.
func validateLocation(location driver.Location) error {
	switch {
	case location.Sharing == driver.InMemory:
		return base.Invalidf("a project cannot use scheme %q: its data ends with the process, and other agents cannot reach it", location.Scheme)
	case location.Sharing != driver.MultiProcess:
		return base.Invalidf("a project cannot use scheme %q: one process at a time owns its data, and a project's agents are separate processes", location.Scheme)
	case location.Path != "" && !filepath.IsAbs(location.Path):
		return base.Invalidf("the backend's path %q must be absolute, since agents run in different directories", location.Path)
	}
	return nil
}

func newCatalogBackend(location driver.Location) backend {
	b := backend{name: location.Name, kind: location.Scheme, fileName: markerFileName}
	if !schemePattern.MatchString(b.name) {
		b.name = location.Scheme + ":" + b.name
	}
	// The stored format gives these schemes a marker of their own.
	switch location.Scheme {
	case "redis", "rediss", "unix":
		b.kind, b.fileName = "redis", redisMarkerFileName
	}
	return b
}

// readBackendFile reads a marker or a pin. It returns the zero backend if the
// file does not exist. Text that names the requested backend is not parsed,
// since an opener may refuse a location that lacks its credentials.
func readBackendFile(path string, requested backend) (backend, error) {
	const maxSize = 64 << 10
	info, err := os.Lstat(path)
	var content []byte
	if err == nil && info.Mode().IsRegular() && info.Size() < maxSize {
		content, err = os.ReadFile(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return backend{}, nil
	}
	if err != nil {
		return backend{}, err
	}

	text, schema, _ := strings.Cut(string(rawjson.TrimBOM(content)), schemaSeparator)
	text = strings.TrimSpace(text)
	stored := requested
	if text != requested.name || requested.isZero() {
		stored, _, err = parseBackend(text)
	}
	fileName := filepath.Base(path)
	if err != nil && fileName != redisMarkerFileName && schemePattern.MatchString(text) {
		return backend{}, fmt.Errorf("%w: this program cannot open the location in %s: %s", ErrBackend, path, err.Error())
	}
	if err != nil || text == "" || fileName != pinFileName && fileName != stored.fileName {
		return backend{}, fmt.Errorf("%w: %s must hold the store's backend, such as %s; correct it, or remove it and open the store with the right backend",
			base.ErrCorrupt, path, exampleLocation)
	}
	stored.schema = strings.TrimSpace(schema)
	return stored, nil
}

func writeBackendFile(path string, b backend, durable bool) error {
	text := b.name
	if b.schema != "" {
		text += schemaSeparator + b.schema
	}
	return replaceFile(path, strings.NewReader(text+"\n"), durable)
}

// replaceFile atomically replaces a file. The caller holds the store's open lock.
func replaceFile(path string, content io.Reader, durable bool) error {
	if err := disk.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := disk.NewAtomicFile(path, durable)
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return file.Commit()
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
