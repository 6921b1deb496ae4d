package boltkv

import (
	"encoding/binary"
	"hash/fnv"
	"math"
	"os"
	"slices"

	"go.etcd.io/bbolt"
)

// bbolt's file format, version 2, which is in the host's byte order:
//
//	page header     id u64, flags u16, count u16, overflow u32
//	branch element  key offset u32, key size u32, child page u64
//	leaf element    flags u32, key offset u32, key size u32, value size u32
//	bucket value    root page u64 (0 if inline), sequence u64
//	meta            magic u32, version u32, page size u32, flags u32, root bucket,
//	                freelist page u64, page count u64, commit ID u64, checksum u64
//
// Pages 0 and 1 hold the metas of the last even and the last odd commit.
const (
	pageHeaderSize = 16
	elementSize    = 16
	firstDataPage  = 2

	branchPageFlag   = 0x01
	leafPageFlag     = 0x02
	freelistPageFlag = 0x10
	bucketLeafFlag   = 0x01

	metaFreelistOffset = 32
	metaCommitIDOffset = 48
	metaChecksumOffset = 56
	metaSize           = 64

	// noFreelist is the freelist page of a commit made with NoFreelistSync.
	noFreelist = math.MaxUint64
)

var hostOrder = binary.NativeEndian

// A pageFile accesses the pages of one transaction's file without bbolt, which
// neither checks their structure nor lists the free ones.
type pageFile struct {
	path       string
	file       *os.File // for a borrowed database, nil until first used
	isReopened bool
	isWritable bool
	pageSize   int64
	pageCount  uint64
}

func newPageFile(tx *bbolt.Tx, path string, file *os.File) *pageFile {
	pageSize := int64(tx.DB().Info().PageSize)
	return &pageFile{path: path, file: file, isWritable: tx.Writable(), pageSize: pageSize, pageCount: uint64(tx.Size() / pageSize)}
}

func (f *pageFile) getFile() (*os.File, error) {
	if f.file != nil {
		return f.file, nil
	}
	flag := os.O_RDONLY
	if f.isWritable {
		flag = os.O_RDWR
	}
	file, err := os.OpenFile(f.path, flag, 0)
	f.file, f.isReopened = file, err == nil
	return file, err
}

func (f *pageFile) closeIfReopened() {
	if f.isReopened {
		_ = f.file.Close() // bbolt's fsync reports a failed write
	}
}

func (f *pageFile) readAt(buffer []byte, offset int64) error {
	file, err := f.getFile()
	if err == nil {
		_, err = file.ReadAt(buffer, offset)
	}
	return err
}

// A metaPage is the body of page 0 or 1.
type metaPage [metaSize]byte

// readMeta returns the meta page that the commit with an ID writes to.
func (f *pageFile) readMeta(commitID int64) (meta metaPage, err error) {
	err = f.readAt(meta[:], commitID%2*f.pageSize+pageHeaderSize)
	return meta, err
}

func (m *metaPage) getCommitID() int64 { return int64(hostOrder.Uint64(m[metaCommitIDOffset:])) }

func (m *metaPage) getFreelistPage() uint64 { return hostOrder.Uint64(m[metaFreelistOffset:]) }

func (m *metaPage) hasValidChecksum() bool {
	hash := fnv.New64a()
	_, _ = hash.Write(m[:metaChecksumOffset]) // a hash cannot fail
	return hash.Sum64() == hostOrder.Uint64(m[metaChecksumOffset:])
}

// A page starts with its header. It may be a header alone, or include its overflow pages.
type page []byte

func (p page) getFlags() uint16 { return hostOrder.Uint16(p[8:]) }

func (p page) getElementCount() int { return int(hostOrder.Uint16(p[10:])) }

// getSpan returns the number of pages that p occupies.
func (p page) getSpan() uint64 { return 1 + uint64(hostOrder.Uint32(p[12:])) }

func (f *pageFile) readPageHeader(id uint64) (page, error) {
	if id < firstDataPage || id >= f.pageCount {
		return nil, newCorruptionError("a reference to page %d is outside the file's %d pages", id, f.pageCount)
	}
	header := make(page, pageHeaderSize)
	if err := f.readAt(header, int64(id)*f.pageSize); err != nil {
		return nil, err
	}
	if hostOrder.Uint64(header) != id || header.getSpan() > f.pageCount-id {
		return nil, newCorruptionError("page %d has an invalid header", id)
	}
	return header, nil
}

func (f *pageFile) readPage(id uint64, header page) (page, error) {
	content := make(page, int64(header.getSpan())*f.pageSize)
	return content, f.readAt(content, int64(id)*f.pageSize)
}

// readFreelist returns the sorted IDs that a freelist page holds.
func (f *pageFile) readFreelist(id uint64) ([]uint64, error) {
	header, err := f.readPageHeader(id)
	if err != nil {
		return nil, err
	}
	content, err := f.readPage(id, header)
	if err != nil {
		return nil, err
	}
	count, body := uint64(header.getElementCount()), content[pageHeaderSize:]
	if count == math.MaxUint16 { // the real count is the first element
		count, body = hostOrder.Uint64(body), body[8:]
	}
	if header.getFlags() != freelistPageFlag || count > uint64(len(body)/8) {
		return nil, newCorruptionError("page %d is not a valid freelist", id)
	}
	ids := make([]uint64, count)
	for i := range ids {
		ids[i] = hostOrder.Uint64(body[8*i:])
		if ids[i] < firstDataPage || ids[i] >= f.pageCount {
			return nil, newCorruptionError("the freelist names page %d, outside the file's %d pages", ids[i], f.pageCount)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

// An element is a key of a branch or leaf page.
type element struct {
	key []byte
	// childPage is a branch's child, or the root of a leaf's bucket. Otherwise it is 0.
	childPage uint64
}

// parseElements reports false if an element lies outside the page.
func (p page) parseElements() ([]element, bool) {
	if pageHeaderSize+p.getElementCount()*elementSize > len(p) {
		return nil, false
	}
	elements := make([]element, p.getElementCount())
	for i := range elements {
		fields := p[pageHeaderSize+i*elementSize:]
		readField := func(index int) uint64 { return uint64(hostOrder.Uint32(fields[4*index:])) }
		keyOffset, keySize, valueSize := readField(1), readField(2), readField(3)
		if p.getFlags() == branchPageFlag {
			keyOffset, keySize, valueSize = readField(0), readField(1), 0
			elements[i].childPage = hostOrder.Uint64(fields[8:])
		}
		isBucket := p.getFlags() == leafPageFlag && readField(0)&bucketLeafFlag != 0
		if keyOffset+keySize+valueSize > uint64(len(fields)) || isBucket && valueSize < 16 {
			return nil, false
		}
		elements[i].key = fields[keyOffset : keyOffset+keySize]
		if isBucket {
			elements[i].childPage = hostOrder.Uint64(fields[keyOffset+keySize:])
		}
	}
	return elements, true
}
