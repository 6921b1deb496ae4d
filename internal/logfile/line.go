package logfile

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// ReadHead returns as much of a file's start as rawjson.DiagnoseFormat needs, or what can be read.
func ReadHead(path string) []byte {
	file, err := disk.Open(path, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	head := make([]byte, rawjson.HeadSize)
	readCount, _ := file.ReadAt(head, 0)
	return head[:readCount]
}

// CountLines returns the number of lines that the bytes from start to end touch, or
// 0 if they cannot be read. It stops early in a line of far more than maxLength bytes.
func CountLines(file io.ReaderAt, start, end, maxLength int64) int {
	lineCount, length := 1, int64(0)
	buffer := make([]byte, min(64<<10, end-start+1))
	reader := io.NewSectionReader(file, start, end-start)
	for length <= maxLength {
		readCount, err := reader.Read(buffer)
		if readCount == 0 && errors.Is(err, io.EOF) {
			break
		}
		if readCount == 0 {
			return 0
		}
		newlineCount := bytes.Count(buffer[:readCount], []byte("\n"))
		lineCount += newlineCount
		length += int64(readCount)
		if newlineCount > 0 {
			length = 0
		}
	}
	return lineCount
}
