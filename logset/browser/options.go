package browser

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/logsource"
	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/logset"
)

// An Option configures [New].
type Option func(*options)

type options struct {
	site    web.Options
	openers []func(context.Context, *slog.Logger) (source logsource.Source, name string, err error)
}

// Set shows the logs of an open set under a name. The handler does not close set.
func Set[T any](name string, set *logset.Set[T]) Option {
	return func(o *options) {
		o.openers = append(o.openers, func(context.Context, *slog.Logger) (logsource.Source, string, error) {
			if name == "" || set == nil {
				return nil, "", base.Invalidf("Set needs a name and a set that is not nil, got name %q", name)
			}
			return logsource.FromSet(set), name, nil
		})
	}
}

// Location shows a set, a single log, or the JSON Lines files in a directory and
// its subdirectories. It must exist. opts apply to its logs, as logset.Transform does.
func Location(location string, opts ...logset.Option) Option {
	return func(o *options) {
		o.openers = append(o.openers, func(ctx context.Context, logger *slog.Logger) (logsource.Source, string, error) {
			return logsource.Open(ctx, location, logger, opts...)
		})
	}
}

// Token requires this secret of every request, from any address. It is at least 16
// printable ASCII characters, with no space. Users enter it in a form, and programs
// send it as "Authorization: Bearer".
func Token(secret string) Option { return func(o *options) { o.site.Token = &secret } }

// Authorize serves the requests that allow accepts, from any address, in place of
// [Token]. An accepted request can read every log.
func Authorize(allow func(*http.Request) bool) Option {
	return func(o *options) { o.site.Authorize = &allow }
}

// Hosts adds names or IP addresses that a request's Host may have, besides loopback
// and the address that the request arrived on. It needs [Token] or [Authorize].
func Hosts(names ...string) Option {
	return func(o *options) { o.site.Hosts = append(o.site.Hosts, names...) }
}

// Clock replaces time.Now as the time that ages are relative to.
func Clock(now func() time.Time) Option { return func(o *options) { o.site.Now = now } }

// Logger sets where the handler reports errors. The default is slog.Default.
func Logger(logger *slog.Logger) Option { return func(o *options) { o.site.Logger = logger } }
