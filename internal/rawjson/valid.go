package rawjson

import "bytes"

// The functions here find boundaries in text that has already been validated. They skip
// a string with one vectorized search, which is several times as fast as tokenizing it.
// For invalid text they return some result, and stay within the text.

// VisitMembers calls visit for each member of an object that is valid or empty.
func VisitMembers(object []byte, visit func(Member)) {
	for offset := 0; ; {
		nameStart := bytes.IndexByte(object[offset:], '"')
		if nameStart < 0 {
			return
		}
		nameStart += offset
		nameEnd := nameStart + MeasureString(object[nameStart:])
		start := nameEnd
		for start < len(object) && (object[start] == ':' || object[start] <= ' ') {
			start++
		}
		if start == len(object) {
			return
		}
		offset = start + measureValue(object[start:])
		visit(Member{Quoted: object[nameStart:nameEnd:nameEnd], Value: object[start:offset:offset], Offset: start})
	}
}

// VisitElements calls visit for each element of a valid array that starts with its bracket.
func VisitElements(array []byte, visit func(element []byte)) {
	for start := 1; start < len(array) && array[start] != ']'; {
		if array[start] == ',' || array[start] <= ' ' {
			start++
			continue
		}
		end := start + measureValue(array[start:])
		visit(array[start:end:end])
		start = end
	}
}

// MeasureString returns the size of the string that text starts with, with its quotes.
func MeasureString(text []byte) int {
	for end := 1; ; end++ {
		distance := bytes.IndexByte(text[end:], '"')
		if distance < 0 {
			return len(text)
		}
		end += distance
		escapeStart := end
		for text[escapeStart-1] == '\\' {
			escapeStart--
		}
		if (end-escapeStart)%2 == 0 {
			return end + 1
		}
	}
}

// MeasureLiteral returns the size of the number, true, false or null that text starts with.
func MeasureLiteral(text []byte) int {
	size := 1
	for size < len(text) && text[size] > ' ' && text[size] != ',' && text[size] != ']' && text[size] != '}' {
		size++
	}
	return size
}

func measureValue(text []byte) int {
	depth := 0
	for size := 0; size < len(text); {
		switch text[size] {
		case '"':
			size += MeasureString(text[size:])
		case '{', '[':
			depth++
			size++
		case '}', ']':
			depth--
			size++
		default:
			if depth == 0 {
				return MeasureLiteral(text)
			}
			size++
		}
		if depth <= 0 {
			return size
		}
	}
	return len(text)
}
