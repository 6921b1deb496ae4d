package browser

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

// An Option configures [New].
type Option func(*options)

type options struct {
	site    web.Options
	project []project.Option
	store   []itemstore.Option
	err     error // of an invalid option
}

// Project passes options to [project.Open], such as the backend or a mock run to join.
func Project(opts ...project.Option) Option {
	return func(o *options) { o.project = append(o.project, opts...) }
}

// DoneStatuses sets the statuses with which a blocker counts as finished. Give the
// same ones as the agents give to [itemstore.DoneStatuses].
func DoneStatuses(statuses ...string) Option {
	return func(o *options) {
		if len(statuses) == 0 || slices.Contains(statuses, "") {
			o.err = fmt.Errorf("DoneStatuses needs one or more statuses that are not empty, got %q", statuses)
		}
		o.store = append(o.store, itemstore.DoneStatuses(statuses...))
	}
}

// Token authorizes the requests that have this secret, from any address, and no
// others. It is at least 16 printable ASCII characters, with no space. Users enter
// it in a form, and programs send it as "Authorization: Bearer". It is never in a URL.
func Token(secret string) Option { return func(o *options) { o.site.Token = &secret } }

// Authorize authorizes the requests that allow accepts, from any address, and no
// others. It replaces [Token] in a server that has its own sign-in.
func Authorize(allow func(*http.Request) bool) Option {
	return func(o *options) { o.site.Authorize = &allow }
}

// Hosts adds names or IP addresses that a request's Host may have, on any port.
// Without it they are localhost, loopback addresses and the address that the
// request arrived on. It needs [Token] or [Authorize].
func Hosts(names ...string) Option {
	return func(o *options) { o.site.Hosts = append(o.site.Hosts, names...) }
}

// Clock replaces time.Now as the time that ages, delays and leases are compared with.
func Clock(now func() time.Time) Option {
	return func(o *options) {
		o.site.Now = now
		o.store = append(o.store, itemstore.Clock(now))
	}
}

// Logger sets where the handler and its stores report errors. Requests are not
// logged. The default is slog.Default.
func Logger(logger *slog.Logger) Option { return func(o *options) { o.site.Logger = logger } }
