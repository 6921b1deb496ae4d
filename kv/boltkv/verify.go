package boltkv

import (
	"bytes"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/agentstorage/agentstorage"
)

var errNewestMetaCorrupt = fmt.Errorf("%w: the newest meta page fails its checksum, so the last commit cannot be read; "+
	"restore the file from a backup, or open it once with boltkv.AcceptOlderCommit() to discard that commit", agentstorage.ErrCorrupt)

// maxTreeDepth is above the depth of any B+tree that fits in a file.
const maxTreeDepth = 64

// verifyFile finds the corruption that bbolt would hide or could not survive: a
// lost newest commit, and a page that is reached twice or is also free, which
// means a cycle or stale data. It reads the branch pages, about 2% of the file.
func verifyFile(tx *bbolt.Tx, file *pageFile, acceptsOlderCommit bool) error {
	commitID := getCommitID(tx)
	if !acceptsOlderCommit {
		if err := verifyOtherMeta(file, commitID); err != nil {
			return err
		}
	}
	meta, err := file.readMeta(commitID)
	if err != nil {
		return err
	}
	verifier := newTreeVerifier(file)
	scope := scopeOwnBuckets
	switch {
	case meta.getCommitID() != commitID || !meta.hasValidChecksum(): // the database's owner has overwritten it
	case meta.getFreelistPage() != noFreelist:
		err = verifier.markFreePages(meta.getFreelistPage())
	case tx.DB().IsReadOnly():
		scope = scopeAllPages // opening this file to write would walk them unprotected
	}
	if err != nil {
		return err
	}
	return verifier.verifySubtree(subtree{root: uint64(tx.Cursor().Bucket().Root()), scope: scope})
}

// verifyOtherMeta fails if the meta page that bbolt passed over is corrupt and
// may have been the newer one. bbolt assumes a torn write there, but a meta
// fits in one sector, which a power cut does not tear.
func verifyOtherMeta(file *pageFile, commitID int64) error {
	meta, err := file.readMeta(commitID + 1)
	if err != nil || meta.hasValidChecksum() {
		return err
	}
	reread, err := file.readMeta(commitID + 1)
	if err != nil || reread != meta { // the database's owner was writing it
		return err
	}
	claimsToBeOlder := meta.getCommitID() == commitID-1
	hostOrder.PutUint64(meta[metaCommitIDOffset:], uint64(commitID+1))
	hasCorruptCommitID := meta.hasValidChecksum()
	if claimsToBeOlder && !hasCorruptCommitID {
		return nil
	}
	return errNewestMetaCorrupt
}

// A verifyScope says what is verified beneath a tree's branch pages.
type verifyScope int

const (
	scopeBranches   verifyScope = iota // nothing
	scopeOwnBuckets                    // the leaves, and the branches of this package's buckets in them
	scopeAllPages                      // the leaves, and all pages of every bucket in them
)

type subtree struct {
	root  uint64
	scope verifyScope
	depth int
	// Every key must be in [lowerKey, upperKey). A nil bound is no bound.
	lowerKey, upperKey []byte
}

type treeVerifier struct {
	file *pageFile
	// seenPages is a sparse bitset, by page ID.
	seenPages map[uint64]uint64
}

func newTreeVerifier(file *pageFile) *treeVerifier {
	return &treeVerifier{file: file, seenPages: map[uint64]uint64{}}
}

func (v *treeVerifier) markPages(first, count uint64) error {
	for offset := range count {
		id := first + offset
		word, bit := id/64, uint64(1)<<(id%64)
		if id < firstDataPage || id >= v.file.pageCount || v.seenPages[word]&bit != 0 {
			return newCorruptionError("page %d is referenced twice, or is outside the file's %d pages", id, v.file.pageCount)
		}
		v.seenPages[word] |= bit
	}
	return nil
}

func (v *treeVerifier) markFreePages(freelistPage uint64) error {
	ids, err := v.file.readFreelist(freelistPage)
	if err != nil {
		return err
	}
	for _, id := range append(ids, freelistPage) {
		if err := v.markPages(id, 1); err != nil {
			return err
		}
	}
	return nil
}

func (v *treeVerifier) verifySubtree(tree subtree) error {
	header, err := v.file.readPageHeader(tree.root)
	if err != nil {
		return err
	}
	if err := v.markPages(tree.root, header.getSpan()); err != nil {
		return err
	}
	isLeaf := header.getFlags() == leafPageFlag
	if isLeaf && tree.scope == scopeBranches {
		return nil
	}
	content, err := v.file.readPage(tree.root, header)
	if err != nil {
		return err
	}
	elements, isInBounds := content.parseElements()
	isBranch := header.getFlags() == branchPageFlag && len(elements) > 0 && tree.depth < maxTreeDepth
	switch {
	case !isInBounds || !isLeaf && !isBranch || !tree.containsInOrder(elements):
		return newCorruptionError("page %d is not a valid branch or leaf", tree.root)
	case isLeaf:
		return v.verifyBuckets(elements, tree.scope)
	}
	return v.verifyChildren(elements, tree)
}

func (t subtree) containsInOrder(elements []element) bool {
	for i, element := range elements {
		if i == 0 && bytes.Compare(element.key, t.lowerKey) < 0 || i > 0 && bytes.Compare(element.key, elements[i-1].key) <= 0 {
			return false
		}
	}
	return len(elements) == 0 || t.upperKey == nil || bytes.Compare(elements[len(elements)-1].key, t.upperKey) < 0
}

func (v *treeVerifier) verifyChildren(elements []element, parent subtree) error {
	firstChild, err := v.file.readPageHeader(elements[0].childPage)
	if err != nil {
		return err
	}
	// All leaves have one depth, so the first child tells whether the others are leaves.
	skipsChildren := parent.scope == scopeBranches && firstChild.getFlags() == leafPageFlag
	for i, element := range elements {
		child := subtree{root: element.childPage, scope: parent.scope, depth: parent.depth + 1, lowerKey: element.key, upperKey: parent.upperKey}
		if i+1 < len(elements) {
			child.upperKey = elements[i+1].key
		}
		if skipsChildren {
			err = v.markPages(child.root, 1)
		} else {
			err = v.verifySubtree(child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *treeVerifier) verifyBuckets(elements []element, scope verifyScope) error {
	for _, element := range elements {
		var err error
		switch {
		case element.childPage == 0:
		case scope == scopeAllPages:
			err = v.verifySubtree(subtree{root: element.childPage, scope: scopeAllPages})
		case bytes.HasPrefix(element.key, pieceBucket):
			err = v.verifySubtree(subtree{root: element.childPage, scope: scopeBranches})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// verifyBlob checks the tree of one blob. verifyFile leaves that to each use,
// since the roots of all blobs can be most of the file.
func verifyBlob(file *pageFile, blob *bbolt.Bucket) error {
	if blob.Root() == 0 { // inline, or not committed yet
		return nil
	}
	return newTreeVerifier(file).verifySubtree(subtree{root: uint64(blob.Root()), scope: scopeBranches})
}
