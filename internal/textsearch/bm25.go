package textsearch

import "math"

// The customary BM25 parameters.
const (
	termSaturation      = 1.2  // k1
	lengthNormalization = 0.75 // b
)

// A Corpus holds the statistics of all documents, matching or not, for one Query.
type Corpus struct {
	documentCount, totalLength int64
	documentFrequencies        []int64
}

// NewCorpus returns the statistics of no documents.
func (q *Query) NewCorpus() *Corpus {
	return &Corpus{documentFrequencies: make([]int64, len(q.terms))}
}

// AddDocument counts one document.
func (c *Corpus) AddDocument(document Frequencies) {
	c.documentCount++
	c.totalLength += int64(document.Length)
	for i, count := range document.Counts {
		if count > 0 {
			c.documentFrequencies[i]++
		}
	}
}

// Merge adds the documents of another corpus for the same query.
func (c *Corpus) Merge(other *Corpus) {
	c.documentCount += other.documentCount
	c.totalLength += other.totalLength
	for i, frequency := range other.documentFrequencies {
		c.documentFrequencies[i] += frequency
	}
}

// A Scorer computes BM25 scores against one Corpus. It is immutable.
type Scorer struct {
	averageLength float64
	termWeights   []float64 // the inverse document frequency times k1+1
}

// NewScorer returns a scorer for the documents counted so far.
func (c *Corpus) NewScorer() Scorer {
	scorer := Scorer{averageLength: computeAverageLength(c.totalLength, c.documentCount)}
	for _, frequency := range c.documentFrequencies {
		// Adding 1 keeps the weight positive for a term that most documents have.
		odds := (float64(c.documentCount-frequency) + 0.5) / (float64(frequency) + 0.5)
		scorer.termWeights = append(scorer.termWeights, math.Log1p(odds)*(termSaturation+1))
	}
	return scorer
}

// Score returns a positive number for a document that matches, and otherwise 0.
func (s Scorer) Score(document Frequencies) float64 {
	var score float64
	for i, count := range document.Counts {
		if count > 0 {
			// The conversion forbids a fused multiply-add, so every caller gets the same bits.
			score += float64(s.termWeights[i] * computeSaturation(count, document.Length, s.averageLength))
		}
	}
	return score
}

func computeAverageLength(totalLength, documentCount int64) float64 {
	return float64(max(totalLength, 1)) / float64(max(documentCount, 1))
}

// computeSaturation returns the fraction of a term's weight that a document earns.
func computeSaturation(count, length uint32, averageLength float64) float64 {
	relativeLength := 1 - lengthNormalization + lengthNormalization*float64(length)/averageLength
	return float64(count) / (float64(count) + termSaturation*relativeLength)
}
