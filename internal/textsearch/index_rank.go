package textsearch

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"runtime"
	"slices"

	"github.com/agentstorage/agentstorage/internal/par"
)

// FindMatches returns exactly the documents that match a query, and the statistics for
// scoring them. Both cover only the documents in live, or all if live is nil.
func (x *Index) FindMatches(query *Query, live Bitmap) (Bitmap, *Corpus, error) {
	var (
		reader        = &indexReader{Index: x}
		matches       = newBitmap(x.documentCount)
		corpus        = query.NewCorpus()
		termDocuments = make(Bitmap, len(live))
	)
	corpus.documentCount, corpus.totalLength = int64(x.documentCount), x.totalLength
	for i, term := range query.terms {
		postings := reader.findPostings(term)
		if live == nil {
			postings.addDocuments(matches, true)
			corpus.documentFrequencies[i] = int64(postings.rankedCount)
			continue
		}
		clear(termDocuments)
		postings.addDocuments(termDocuments, true)
		for j, word := range termDocuments {
			matches[j] |= word & live[j]
			corpus.documentFrequencies[i] += int64(bits.OnesCount64(word & live[j]))
		}
	}
	reader.subtractDeadDocuments(corpus, live)
	return matches, corpus, reader.err
}

// FindCandidates returns a superset of the documents that have one of values as a whole
// ranked text, or nil if the index cannot narrow the search.
func (x *Index) FindCandidates(values []string) (Bitmap, error) {
	const maxIntersectedTerms = 4
	reader := &indexReader{Index: x}
	candidates := newBitmap(x.documentCount)
	for _, value := range values {
		query, err := ParseQuery(value)
		if err != nil || len(query.terms) == 0 {
			return nil, reader.err
		}
		lists := make([]postingList, len(query.terms))
		for i, term := range query.terms {
			lists[i] = reader.findPostings(term)
		}
		slices.SortFunc(lists, func(a, b postingList) int { return cmp.Compare(a.rankedCount, b.rankedCount) })
		var common Bitmap
		for _, list := range lists[:min(len(lists), maxIntersectedTerms)] {
			documents := newBitmap(x.documentCount)
			list.addDocuments(documents, true)
			for i, word := range common {
				documents[i] &= word
			}
			common = documents
		}
		for i, word := range common {
			candidates[i] |= word
		}
	}
	return candidates, reader.err
}

func (r *indexReader) subtractDeadDocuments(corpus *Corpus, live Bitmap) {
	for i, word := range live {
		count := min(64, r.documentCount-64*i)
		dead := ^word & (1<<count - 1)
		if dead == 0 {
			continue
		}
		lengths := r.readRange(sectionLengths, 4*64*int64(i), 4*int64(64*i+count))
		for ; dead != 0 && lengths != nil; dead &= dead - 1 {
			corpus.documentCount--
			corpus.totalLength -= int64(binary.LittleEndian.Uint32(lengths[4*bits.TrailingZeros64(dead):]))
		}
	}
}

// A Hit is a matching document and its score.
type Hit struct {
	Document uint32
	Score    float64
}

// CompareHits orders by descending score, and then by descending document number.
func CompareHits(a, b Hit) int {
	return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(b.Document, a.Document))
}

// Rank returns the best limit matches that accept allows, in the order of
// CompareHits. The scores equal those that scorer gives to a scan. accept is
// called, perhaps concurrently, only for a document that could enter the result.
func (x *Index) Rank(query *Query, scorer Scorer, limit int, accept func(document uint32) bool) ([]Hit, error) {
	// Each part must find a threshold of its own before it skips documents, so parts are few.
	const minPartSize = 256 * rankWindowSize
	if limit <= 0 {
		return nil, nil
	}
	partCount := max(1, min(x.documentCount/minPartSize, runtime.GOMAXPROCS(0)))
	return x.rankInParts(query, scorer, limit, accept, partCount)
}

func (x *Index) rankInParts(query *Query, scorer Scorer, limit int, accept func(document uint32) bool, partCount int) ([]Hit, error) {
	parts, partSize := make([][]Hit, partCount), x.documentCount/partCount+1
	_, err := par.Each(partCount, math.MaxInt32, func(i int) error {
		r := x.newRanker(query, scorer, limit, accept)
		parts[i] = r.rankRange(i*partSize, min((i+1)*partSize, x.documentCount))
		return r.reader.err
	})
	hits := slices.Concat(parts...)
	slices.SortFunc(hits, CompareHits)
	return hits[:min(len(hits), limit)], err
}

func (x *Index) newRanker(query *Query, scorer Scorer, limit int, accept func(document uint32) bool) *ranker {
	r := &ranker{
		reader: &indexReader{Index: x},
		scorer: scorer,
		limit:  min(limit, x.documentCount),
		accept: accept,
		counts: make([]uint32, len(query.terms)),
	}
	// A saturation grows at most in proportion to the average length. The margin
	// covers the rounding of stored bounds to float32.
	const roundingMargin = 1.0001
	r.boundScale = roundingMargin * max(1, scorer.averageLength/computeAverageLength(x.totalLength, int64(x.documentCount)))
	for i, term := range query.terms {
		r.terms = append(r.terms, rankedTerm{index: i, cursor: r.reader.findPostings(term).newCursor()})
	}
	return r
}

// rankRange returns at least the best hits among the documents from start up to end.
func (r *ranker) rankRange(start, end int) []Hit {
	for first := start; first < end && r.reader.err == nil; first += rankWindowSize {
		r.rankWindow(uint32(first), uint32(min(first+rankWindowSize, end)-1))
	}
	return r.hits
}

const rankWindowSize = 1024

// A ranker runs block-max MaxScore (Turtle and Flood, 1995; Ding and Suel, 2011).
// In each window of documents it bounds every term's score. The weakest terms,
// whose bounds together miss the threshold, cannot produce a hit alone, so only
// the other, essential terms are enumerated.
type ranker struct {
	reader     *indexReader
	scorer     Scorer
	limit      int
	accept     func(document uint32) bool
	boundScale float64

	terms     []rankedTerm
	counts    []uint32
	hits      []Hit
	threshold float64 // no lower score can enter the result
}

type rankedTerm struct {
	index  int // in the query
	cursor *postingCursor
	bound  float64 // in the current window
}

func (r *ranker) rankWindow(first, last uint32) {
	optional, essential := r.partitionTerms(first, last)
	var lengths []byte
	for document := findNextDocument(essential, first); document <= last; document = findNextDocument(essential, document+1) {
		// Most documents are ruled out here, before any block of an optional term is decoded.
		if sumBounds(essential, document)+sumBounds(optional, document) < r.threshold {
			continue
		}
		if lengths == nil {
			lengths = r.reader.readRange(sectionLengths, 4*int64(first), 4*int64(last+1))
		}
		if lengths == nil {
			return
		}
		length := binary.LittleEndian.Uint32(lengths[4*(document-first):])
		essentialScore := r.collectCounts(essential, document, length)
		if essentialScore > 0 && r.collectOptionalCounts(optional, essentialScore, document, length) {
			r.addHit(Hit{Document: document, Score: r.scorer.Score(Frequencies{Length: length, Counts: r.counts})})
		}
	}
}

// collectOptionalCounts takes the strongest terms first. It stops, and reports false, once
// the others cannot raise score to the threshold.
func (r *ranker) collectOptionalCounts(optional []rankedTerm, score float64, document, length uint32) bool {
	remainingBound := sumBounds(optional, document)
	for i := len(optional) - 1; i >= 0; i-- {
		if score*r.boundScale+remainingBound < r.threshold {
			return false
		}
		remainingBound -= sumBounds(optional[i:i+1], document)
		score += r.collectCounts(optional[i:i+1], document, length)
	}
	return true
}

func (r *ranker) partitionTerms(first, last uint32) (optional, essential []rankedTerm) {
	for i := range r.terms {
		term := &r.terms[i]
		term.bound = r.scorer.termWeights[term.index] * term.cursor.getMaxSaturation(first, last) * r.boundScale
	}
	slices.SortFunc(r.terms, func(a, b rankedTerm) int { return cmp.Compare(a.bound, b.bound) })
	optionalCount, optionalBound := 0, 0.0
	for _, term := range r.terms {
		if term.bound > 0 && optionalBound+term.bound >= r.threshold {
			break
		}
		optionalBound += term.bound
		optionalCount++
	}
	return r.terms[:optionalCount], r.terms[optionalCount:]
}

// sumBounds bounds the score that terms add to document, without decoding postings.
func sumBounds(terms []rankedTerm, document uint32) (sum float64) {
	for _, term := range terms {
		if term.cursor.mayContain(document) {
			sum += term.bound
		}
	}
	return sum
}

func findNextDocument(terms []rankedTerm, from uint32) uint32 {
	next := uint32(noDocument)
	for _, term := range terms {
		next = min(next, term.cursor.seek(from).document)
	}
	return next
}

// collectCounts stores the counts of terms in document, and returns their score.
func (r *ranker) collectCounts(terms []rankedTerm, document, length uint32) (score float64) {
	for _, term := range terms {
		r.counts[term.index] = 0
		if !term.cursor.mayContain(document) {
			continue
		}
		p := term.cursor.seek(document)
		if p.document == document {
			r.counts[term.index] = p.count
			score += r.scorer.termWeights[term.index] * computeSaturation(p.count, length, r.scorer.averageLength)
		}
	}
	return score
}

func (r *ranker) addHit(hit Hit) {
	if hit.Score < r.threshold || !r.accept(hit.Document) {
		return
	}
	r.hits = append(r.hits, hit)
	if len(r.hits) >= 2*r.limit {
		r.trimHits()
		r.threshold = r.hits[r.limit-1].Score
	}
}

func (r *ranker) trimHits() {
	slices.SortFunc(r.hits, CompareHits)
	r.hits = r.hits[:min(len(r.hits), r.limit)]
}
