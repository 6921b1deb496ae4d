// Package logfile is what the jsonl and jsonfile backends share: a log file's
// options, its transactions, the record in its lock file, and its side files.
//
// # Lock order
//
// A call takes these in order, and never waits for one while it holds a later one:
//
//  1. in a catalog, a permit to open files;
//  2. the process's slot for <log>.lock, then the flock on that file;
//  3. if the log has several hard links, the flock on the log itself;
//  4. in jsonfile, the mutex of the cached document.
//
// Writers hold the flocks exclusively until their fsync returns, so a reader never
// sees bytes that a failed append takes back. Readers share them only to find the
// end of the log. A reader that cannot lock checks that no writer came meanwhile.
// An item store's log may fsync without the locks; see jsonl/unlocked_sync.go.
//
// # Invariants
//
//   - Committed bytes never change in place. A log grows, or is replaced by a rename.
//   - The [Record] is advisory. Losing it makes cursors stale, and loses no entry.
//   - A new generation is durable before the rename that it describes.
//   - A [Batch] that has been rolled back is durably gone before the next bytes are
//     written, so it can never hide a later append.
//   - Bytes that are not entries are durable in <log>.damaged before they leave the log.
//   - Whoever writes after another program changes Record.ForeignWriteID first. While
//     that is unchanged and the last write is ours, the log has only grown.
//
// # Stages of an append to a JSON Lines log
//
//  1. Recover: copy a torn tail to <log>.damaged, fsync, truncate, fsync. A tail
//     that no Batch accounts for may be another program's write in progress, so
//     the append first waits, unlocked, until it has stopped growing.
//  2. Prepare: create the file, fsync its directory, and update the record.
//  3. Record a Batch, unless a partial write would be evident from its syntax.
//  4. Write, mark the mtime, and fsync. This is the commit point. After a failure,
//     truncate and fsync; if that fails too, the outcome is unknown.
//  5. Remove the Batch.
//
// After a crash in stages 3 and 4, readers ignore the incomplete batch or line, and
// the next writer runs stage 1. A complete batch is never rolled back.
//
// # Stages of a replacement
//
//  1. Write <log>.rewrite and fsync it.
//  2. Check that no other program has changed the log, or has it open for writing.
//  3. Record a new generation, and fsync the lock file.
//  4. Rename, which is the commit point, and fsync the directory.
package logfile
