package textsearch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
	"strings"
)

// maxSubstringTerms is how many terms of a phrase narrow its candidates.
const maxSubstringTerms = 4

// Candidates are the documents that a substring search must consider.
type Candidates struct {
	// Possible has every document that contains the substring in any case or
	// canonically equivalent form, and may have others. It is nil if the index
	// cannot narrow the search.
	Possible Bitmap
	// Certain has the documents of Possible that need no verification. It may be nil.
	Certain Bitmap
}

// FindSubstring returns the candidates for a substring of any text of a document.
func (x *Index) FindSubstring(substring string) (Candidates, error) {
	terms := selectSubstringTerms(substring)
	if len(terms) == 0 {
		return Candidates{}, nil
	}
	reader := &indexReader{Index: x}
	possible, exact := reader.findDocumentsContaining(terms[0])
	for _, term := range terms[1:] {
		documents, _ := reader.findDocumentsContaining(term)
		for i, word := range documents {
			possible[i] &= word
		}
	}
	result := Candidates{Possible: possible}
	if isASCIIWord(substring) && len(substring) <= maxTermSize {
		result.Certain = newBitmap(x.documentCount)
		reader.addStoredBitmap(result.Certain, sectionInexact, 0)
		for i, inexact := range result.Certain {
			result.Certain[i] = exact[i] | possible[i]&^inexact
		}
	}
	reader.addStoredBitmap(result.Possible, sectionTruncated, 0)
	return result, reader.err
}

func isASCIIWord(text string) bool {
	return !slices.ContainsFunc([]byte(text), func(c byte) bool { return asciiTermBytes[c] == 0 })
}

// selectSubstringTerms returns the longest terms of substring. It omits those
// shorter than a trigram, which most of the vocabulary contains.
func selectSubstringTerms(substring string) []string {
	var terms []string
	splitter := tokenizer{emit: func(t token) {
		if !t.isPartial && len(t.term) >= 3 {
			terms = append(terms, string(t.term))
		}
	}}
	splitter.tokenize([]byte(substring))
	slices.SortFunc(terms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	terms = slices.Compact(terms)
	return terms[:min(len(terms), maxSubstringTerms)]
}

// findDocumentsContaining returns the documents with a term that contains part, and
// those of them where such a term is one that is exact in every document.
func (r *indexReader) findDocumentsContaining(part string) (documents, exact Bitmap) {
	documents, exact = newBitmap(r.documentCount), newBitmap(r.documentCount)
	needle := []byte(part)
	for _, group := range r.findTermGroups(part) {
		termIndex := group * termsPerGroup
		text := r.readVocabulary(termIndex, min(termIndex+termsPerGroup, r.termCount))
		if !bytes.Contains(text, needle) {
			continue
		}
		for term := range bytes.SplitSeq(text, []byte{0}) {
			if bytes.Contains(term, needle) {
				postings, target := r.openPostings(termIndex), exact
				if postings.isInexact {
					target = documents
				}
				postings.addDocuments(target, false)
			}
			termIndex++
		}
	}
	for i, word := range exact {
		documents[i] |= word
	}
	return documents, exact
}

// findTermGroups returns the groups of the vocabulary that have the rarest
// trigrams of part, which must have at least one.
func (r *indexReader) findTermGroups(part string) []int {
	const (
		maxIntersectedLists = 4
		// Scanning this many groups costs less than decoding another list.
		fewGroups = 16
	)
	var ranges []byteRange
	for offset := 0; offset+3 <= len(part); offset++ {
		ranges = append(ranges, r.findTrigram(packTrigram(part[offset:])))
	}
	slices.SortFunc(ranges, func(a, b byteRange) int { return cmp.Compare(a.end-a.start, b.end-b.start) })
	groups := r.decodeGroups(ranges[0])
	for _, next := range ranges[1:min(len(ranges), maxIntersectedLists)] {
		if len(groups) <= fewGroups {
			break
		}
		others := r.decodeGroups(next)
		groups = slices.DeleteFunc(groups, func(group int) bool {
			_, found := slices.BinarySearch(others, group)
			return !found
		})
	}
	return groups
}

type byteRange struct{ start, end int64 }

// findTrigram returns the range of a trigram's groups, which is empty if no term has it.
func (r *indexReader) findTrigram(trigram uint32) byteRange {
	readRecord := func(index int) (key uint32, offset int64) {
		start := int64(index) * trigramRecordSize
		data := r.readRange(sectionTrigrams, start, start+trigramRecordSize)
		if data == nil {
			return 0, 0
		}
		return binary.LittleEndian.Uint32(data), int64(binary.LittleEndian.Uint32(data[4:]))
	}
	index := sort.Search(int(r.getSectionSize(sectionTrigrams)/trigramRecordSize), func(i int) bool {
		key, _ := readRecord(i)
		return key >= trigram
	})
	key, start := readRecord(index)
	if key != trigram {
		return byteRange{}
	}
	_, end := readRecord(index + 1)
	return byteRange{start: start, end: end}
}

func (r *indexReader) decodeGroups(stored byteRange) []int {
	var (
		groups    []int
		nextGroup int
	)
	for data := r.readRange(sectionTrigramGroups, stored.start, stored.end); len(data) > 0; {
		delta, size := binary.Uvarint(data)
		if size <= 0 || delta > uint64(r.termCount) {
			r.markCorrupt()
			return nil
		}
		nextGroup += int(delta)
		groups = append(groups, nextGroup)
		nextGroup++
		data = data[size:]
	}
	return groups
}
