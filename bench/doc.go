// Package bench times agentstorage beside its peers, in one run, and prints
// each ratio against its target:
//
//	go -C bench test -tags sqlite_fts5 -bench .
//
// It needs a C compiler for SQLite, redis-server, PostgreSQL, and about 5 GB in
// TMPDIR, which must be on the disk to be measured. The sides of a case take
// turns for a number of rounds (-benchtime 5x), and the table shows medians.
// With -ours the peers are skipped, which makes -cpuprofile easy to read.
package bench
