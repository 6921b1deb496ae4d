// Package textsearch finds and ranks text, for item stores and transcripts.
//
// It has two kinds of search. A substring match ignores case. A ranked [Query]
// matches whole terms, ignores accents too, and scores by BM25. Each works as a
// scan, and an [Index] gives the same results without one.
package textsearch
