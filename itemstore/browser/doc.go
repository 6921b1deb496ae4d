// Package browser shows a project's item stores as web pages: every store at
// /stores, a live table of each with search, filters, sorting and paging, and a
// page for each item. It creates and changes nothing, and loads nothing from the network.
//
// A [Handler] links only by relative URLs, so it works under any prefix with
// [net/http.StripPrefix]. By default it answers only this machine, wherever its
// server listens. [Token] or [Authorize] opens it to others.
package browser
