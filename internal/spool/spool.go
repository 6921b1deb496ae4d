// Package spool buffers a sequence of entries that may not fit in memory.
//
// The overflow goes to a temporary file, encrypted under a random key that only
// this process holds, so no entry can be recovered from the disk.
package spool

import (
	"bufio"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"os"
)

const (
	ioBufferSize = 256 << 10
	// entryOverhead is the memory that a buffered entry takes beside its bytes.
	entryOverhead = 32
)

// A Spool is written with Add and Spill, then read with All, and then closed.
type Spool struct {
	maxBufferSize int
	buffered      []json.RawMessage
	bufferedSize  int

	// The file holds, for each spilled entry, its length as a uvarint and its bytes.
	file         *os.File
	isUnlinked   bool
	block        cipher.Block
	writer       *bufio.Writer
	spilledCount int
}

// New returns a spool that is full at maxBufferSize bytes.
func New(maxBufferSize int) *Spool { return &Spool{maxBufferSize: maxBufferSize} }

// Add buffers entry in memory without copying it.
func (s *Spool) Add(entry json.RawMessage) {
	s.buffered = append(s.buffered, entry)
	s.bufferedSize += len(entry) + entryOverhead
}

// IsFull reports whether the caller should call Spill before adding more.
func (s *Spool) IsFull() bool { return s.bufferedSize >= s.maxBufferSize }

// Spill moves the buffered entries to the temporary file.
func (s *Spool) Spill() error {
	if s.file == nil {
		if err := s.createFile(); err != nil {
			return fmt.Errorf("create a temporary file: %w", err)
		}
	}
	for _, entry := range s.buffered {
		// Flush reports the first error of these writes.
		_, _ = s.writer.Write(binary.AppendUvarint(s.writer.AvailableBuffer(), uint64(len(entry))))
		_, _ = s.writer.Write(entry)
	}
	s.spilledCount += len(s.buffered)
	s.buffered, s.bufferedSize = nil, 0
	return s.writer.Flush()
}

func (s *Spool) createFile() (err error) {
	key := make([]byte, 32)
	rand.Read(key)
	s.block, err = aes.NewCipher(key)
	if err != nil {
		return err
	}
	s.file, err = os.CreateTemp("", "agentstorage-spool-")
	if err != nil {
		return err
	}
	// An unlinked file goes away even after a crash. Windows refuses until Close.
	s.isUnlinked = os.Remove(s.file.Name()) == nil
	s.writer = bufio.NewWriterSize(cipher.StreamWriter{S: s.newKeyStream(), W: s.file}, ioBufferSize)
	return nil
}

// newKeyStream may use a zero IV, since the key encrypts only this file.
func (s *Spool) newKeyStream() cipher.Stream {
	return cipher.NewCTR(s.block, make([]byte, aes.BlockSize))
}

// All yields the entries that were added before the loop starts, in order.
func (s *Spool) All() iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		if s.spilledCount > 0 && !s.yieldSpilled(yield) {
			return
		}
		for _, entry := range s.buffered {
			if !yield(entry, nil) {
				return
			}
		}
	}
}

func (s *Spool) yieldSpilled(yield func(json.RawMessage, error) bool) bool {
	ciphertext := io.NewSectionReader(s.file, 0, 1<<62)
	reader := bufio.NewReaderSize(cipher.StreamReader{S: s.newKeyStream(), R: ciphertext}, ioBufferSize)
	for range s.spilledCount {
		entry, err := readEntry(reader)
		if err != nil {
			yield(nil, fmt.Errorf("read the temporary file: %w", err))
			return false
		}
		if !yield(entry, nil) {
			return false
		}
	}
	return true
}

func readEntry(reader *bufio.Reader) (json.RawMessage, error) {
	size, err := binary.ReadUvarint(reader)
	if err != nil {
		return nil, err
	}
	entry := make(json.RawMessage, size)
	_, err = io.ReadFull(reader, entry)
	return entry, err
}

// Close removes the temporary file, if there is one. A file that remains
// cannot be decrypted, so a failure is not reported.
func (s *Spool) Close() {
	if s.file == nil {
		return
	}
	_ = s.file.Close()
	if !s.isUnlinked {
		_ = os.Remove(s.file.Name())
	}
}
