package boltkv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/kv"
)

// bbolt rewrites a whole leaf to change any of it, and never splits one with
// four keys or fewer. So a value is stored as the pieces that were written to
// it, and a long piece's bytes get a bucket of their own (a blob), where later
// writes do not touch them and a move need not copy them.
//
//	agentstorage        encoded key, end offset → inlinePiece, checksum, bytes
//	                                            | blobPiece, checksum, blob number, length
//	                    encoded key, 0xff → size
//	agentstorage.blobs  blob number → a bucket of offset → bytes
//	agentstorage.index  encoded key, name → 1
//
// A piece overrides the end of the one before it where they overlap. Without
// the size, a segment that had lost its last piece would look complete.
var (
	pieceBucket = []byte("agentstorage")
	blobBucket  = []byte("agentstorage.blobs")
	indexBucket = []byte("agentstorage.index")
)

const (
	inlinePiece, blobPiece = 1, 2
	pieceHeaderSize        = 5 // the kind and the checksum
	maxInlineSize          = 4 << 10
	// chunkSize bounds the run of free pages that a leaf needs. Two chunks, which
	// make a leaf, just fill 32 pages of 4 KiB.
	chunkSize = 64<<10 - 48
	// fillPercent suits keys that mostly come in order.
	fillPercent = 0.95
)

var bigEndian = binary.BigEndian

// encodeKey returns bytes that sort as key does, and are a prefix of no other encoded key.
func encodeKey(key string) []byte {
	encoded := make([]byte, 0, len(key)+10)
	for i := range len(key) {
		encoded = append(encoded, key[i])
		if key[i] == 0 {
			encoded = append(encoded, 0xff)
		}
	}
	return append(encoded, 0, 1)
}

func makeSizeKey(encodedKey []byte) []byte { return append(encodedKey, 0xff) }

func encodeUint64(n uint64) []byte { return bigEndian.AppendUint64(make([]byte, 0, 8), n) }

// A valueStore is the values as one transaction sees them.
type valueStore struct {
	tx            *bbolt.Tx
	file          *pageFile
	pieces, blobs *bbolt.Bucket
	// mustCopyValues is set if the commit can outlast the call that owns the values.
	mustCopyValues bool
}

// openBuckets finds the buckets, which stay nil if a reader finds none. They are
// created together, so that the loss of one does not look like an empty store.
func (s *valueStore) openBuckets() (err error) {
	if s.pieces != nil {
		return nil
	}
	pieces, blobs := s.tx.Bucket(pieceBucket), s.tx.Bucket(blobBucket)
	switch {
	case pieces != nil && blobs != nil:
	case pieces != nil, blobs != nil:
		return newCorruptionError("the bucket %s or %s is missing", pieceBucket, blobBucket)
	case !s.tx.Writable():
		return nil
	default:
		pieces, err = s.tx.CreateBucket(pieceBucket)
		if err != nil {
			return err
		}
		blobs, err = s.tx.CreateBucket(blobBucket)
		if err != nil {
			return err
		}
	}
	pieces.FillPercent, blobs.FillPercent = fillPercent, fillPercent
	s.pieces, s.blobs = pieces, blobs
	return nil
}

type piece struct {
	start, end int
	checksum   uint32
	inlineData []byte
	blobNumber uint64 // 0 for an inline piece
}

func (s *valueStore) parsePiece(encodedKey, pieceKey, record []byte) (p piece, isValid bool) {
	if len(pieceKey) != len(encodedKey)+8 || len(record) < pieceHeaderSize {
		return p, false
	}
	end, body := bigEndian.Uint64(pieceKey[len(encodedKey):]), record[pieceHeaderSize:]
	length := uint64(len(body))
	switch {
	case record[0] == inlinePiece:
		p.inlineData = body
	case record[0] == blobPiece && len(body) == 16:
		p.blobNumber, length = bigEndian.Uint64(body), bigEndian.Uint64(body[8:])
	default:
		return p, false
	}
	p.start, p.end, p.checksum = int(end-length), int(end), bigEndian.Uint32(record[1:])
	return p, length <= end && s.isPlausibleSize(end)
}

// isPlausibleSize bounds what a corrupt size can make a reader allocate: no
// committed value is larger than the file.
func (s *valueStore) isPlausibleSize(size uint64) bool {
	return size <= math.MaxInt32 && (s.tx.Writable() || int64(size) <= s.tx.Size())
}

// errInvalidValue is replaced by an error that names the key.
var errInvalidValue = errors.New("invalid value")

func (s *valueStore) getValue(key string, from int) (kv.Part, error) {
	err := s.openBuckets()
	if err != nil || s.pieces == nil {
		return kv.Part{}, err
	}
	encodedKey, cursor := encodeKey(key), s.pieces.Cursor()
	part, err := s.readSize(cursor, encodedKey)
	if from == kv.SizeOnly { // which must suffice to remove a corrupt value
		return part, nil
	}
	if err == nil && from < part.Size {
		part.Data, err = s.readPieces(cursor, encodedKey, from, part.Size)
	}
	if errors.Is(err, errInvalidValue) {
		return kv.Part{}, newCorruptionError("the value of %q is incomplete or fails its checksum", key)
	}
	return part, err
}

func (s *valueStore) readSize(cursor *bbolt.Cursor, encodedKey []byte) (kv.Part, error) {
	sizeKey := makeSizeKey(encodedKey)
	foundKey, record := cursor.Seek(sizeKey)
	if bytes.Equal(foundKey, sizeKey) && len(record) == 8 && s.isPlausibleSize(bigEndian.Uint64(record)) {
		return kv.Part{Found: true, Size: int(bigEndian.Uint64(record))}, nil
	}
	foundKey, _ = cursor.Seek(encodedKey)
	if bytes.HasPrefix(foundKey, encodedKey) {
		return kv.Part{Found: true}, errInvalidValue
	}
	return kv.Part{}, nil
}

func (s *valueStore) readPieces(cursor *bbolt.Cursor, encodedKey []byte, from, size int) ([]byte, error) {
	var data []byte
	dataOffset := -1 // of data within the value
	pieceKey, record := cursor.Seek(bigEndian.AppendUint64(encodedKey, uint64(from)+1))
	for ; len(pieceKey) > len(encodedKey)+1 && bytes.HasPrefix(pieceKey, encodedKey); pieceKey, record = cursor.Next() {
		p, isValid := s.parsePiece(encodedKey, pieceKey, record)
		if isValid && dataOffset < 0 {
			dataOffset = min(p.start, from)
			data = make([]byte, 0, size-dataOffset)
		}
		if !isValid || p.start > dataOffset+len(data) {
			return nil, errInvalidValue
		}
		if p.start < dataOffset {
			dataOffset, data = p.start, data[:0]
		}
		var err error
		data, err = s.appendPieceData(data[:p.start-dataOffset], p)
		if err != nil {
			return nil, err
		}
		if dataOffset+len(data) != p.end || driver.UpdateChecksum(0, data[p.start-dataOffset:]) != p.checksum {
			return nil, errInvalidValue
		}
	}
	if dataOffset < 0 || dataOffset+len(data) != size {
		return nil, errInvalidValue
	}
	return data[from-dataOffset:], nil
}

func (s *valueStore) appendPieceData(data []byte, p piece) ([]byte, error) {
	if p.blobNumber == 0 {
		return append(data, p.inlineData...), nil
	}
	blob, err := s.openBlob(p.blobNumber)
	if err != nil {
		return nil, err
	}
	for offset := 0; offset < p.end-p.start; offset += chunkSize {
		chunk := blob.Get(encodeUint64(uint64(offset)))
		data = append(data, chunk[:min(len(chunk), chunkSize)]...)
	}
	return data, nil
}

func (s *valueStore) openBlob(number uint64) (*bbolt.Bucket, error) {
	blob := s.blobs.Bucket(encodeUint64(number))
	if blob == nil {
		return nil, errInvalidValue
	}
	return blob, verifyBlob(s.file, blob)
}

func (s *valueStore) putPiece(key string, offset int, data []byte) error {
	kind, body := byte(inlinePiece), data
	if len(data) > maxInlineSize {
		blobNumber, err := s.putBlob(data)
		if err != nil {
			return err
		}
		kind, body = blobPiece, bigEndian.AppendUint64(encodeUint64(blobNumber), uint64(len(data)))
	}
	record := append(make([]byte, 0, pieceHeaderSize+len(body)), kind)
	record = bigEndian.AppendUint32(record, driver.UpdateChecksum(0, data))
	encodedKey, end := encodeKey(key), uint64(offset+len(data))
	if err := s.pieces.Put(bigEndian.AppendUint64(encodedKey, end), append(record, body...)); err != nil {
		return err
	}
	return s.pieces.Put(makeSizeKey(encodedKey), encodeUint64(end))
}

func (s *valueStore) putBlob(data []byte) (number uint64, err error) {
	number, err = s.blobs.NextSequence()
	if err != nil {
		return 0, err
	}
	if s.mustCopyValues {
		data = bytes.Clone(data)
	}
	blob, err := s.blobs.CreateBucket(encodeUint64(number))
	for offset := 0; err == nil && offset < len(data); offset += chunkSize {
		err = blob.Put(encodeUint64(uint64(offset)), data[offset:min(offset+chunkSize, len(data))])
	}
	return number, err
}

type keyValue struct{ key, value []byte }

// deletePieces deletes and returns the records of a value, its size included.
func (s *valueStore) deletePieces(encodedKey []byte) ([]keyValue, error) {
	var records []keyValue
	cursor := s.pieces.Cursor()
	for key, value := cursor.Seek(encodedKey); bytes.HasPrefix(key, encodedKey); key, value = cursor.Next() {
		records = append(records, keyValue{key, value})
	}
	for _, record := range slices.Backward(records) {
		if err := s.pieces.Delete(record.key); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (s *valueStore) removeValue(key string) (existed bool, err error) {
	encodedKey := encodeKey(key)
	records, err := s.deletePieces(encodedKey)
	if err != nil {
		return false, err
	}
	for _, record := range records {
		p, isValid := s.parsePiece(encodedKey, record.key, record.value)
		if !isValid || p.blobNumber == 0 {
			continue
		}
		if err := s.deleteBlob(p.blobNumber); err != nil {
			return false, err
		}
	}
	return len(records) > 0, nil
}

// deleteBlob leaves a corrupt blob behind, so that its log can still be cleared.
// DeleteBucket would follow its references without bound.
func (s *valueStore) deleteBlob(number uint64) error {
	blob, err := s.openBlob(number)
	if err == nil {
		err = blob.ForEachBucket(func([]byte) error { return errInvalidValue })
	}
	switch {
	case errors.Is(err, errInvalidValue), errors.Is(err, agentstorage.ErrCorrupt):
		return nil
	case err != nil:
		return err
	}
	return s.blobs.DeleteBucket(encodeUint64(number))
}

func (s *valueStore) moveValue(sourceKey, destinationKey string) error {
	source, destination := encodeKey(sourceKey), encodeKey(destinationKey)
	records, err := s.deletePieces(source)
	if err != nil {
		return err
	}
	for _, record := range records {
		if err := s.pieces.Put(slices.Concat(destination, record.key[len(source):]), record.value); err != nil {
			return err
		}
	}
	return nil
}
