package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// The named types that reflection cannot make: those with methods, those that
// embed, and those that refer to themselves.
type (
	Name  string
	Blob  []byte
	Octet uint8
	Bag   map[string]any
	Value any

	Base  struct{ A, K int }
	Other struct {
		A string
		S []int `json:"s,omitempty"`
	}
	hidden struct {
		H []any `json:"h"`
	}
	Embeds struct {
		Base
		hidden
		B bool
	}
	Shadows struct {
		Base
		Other
		K float64
	}
	Resembles struct {
		Base
		Lower int `json:"k"`
	}
	EmbedsPointer struct {
		*Other
		B *int `json:"b,omitempty"`
	}
	HiddenPointer struct{ *hidden }
	HiddenBelow   struct{ *HiddenPointer }
	EmbedsTagged  struct {
		Base `json:"a"`
		Name
	}
	EmbedsTime struct {
		time.Time
		A int
	}
	EmbedsItself struct {
		*EmbedsItself
		A int
	}

	List struct {
		A    any
		Next *List `json:"b,omitempty"`
	}
	Tree struct {
		Kids  []Tree           `json:"a"`
		Index map[string]*Tree `json:"k,omitempty"`
		S     string
	}
	Nest    []Nest
	NestMap map[string]NestMap

	// Boxed has JSON methods, and keeps the bytes that it is given.
	Boxed struct{ kept []byte }
	// OnPointer marshals only where it is addressable.
	OnPointer struct{ A int }
	// Level and Word have text methods.
	Level int
	Word  string
	// Fields is a map with text methods.
	Fields map[string]bool
	// Even is zero, to omitzero, whenever it is even.
	Even int
	// Appender has a method that only some versions of encoding/json call.
	Appender int
)

func (b Boxed) MarshalJSON() ([]byte, error) {
	if b.kept == nil {
		return []byte(` [ "<\u2028>" ] `), nil
	}
	return b.kept, nil
}

func (b *Boxed) UnmarshalJSON(raw []byte) error {
	b.kept = append([]byte{}, raw...)
	return nil
}

func (p *OnPointer) MarshalJSON() ([]byte, error) {
	if p == nil {
		return []byte(`"nil"`), nil
	}
	return fmt.Appendf(nil, `{"a":%d,"b":1}`, p.A), nil
}

func (l Level) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "L%d", int(l)), nil }

func (l *Level) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(strings.TrimPrefix(string(text), "L"))
	*l = Level(n)
	return err
}

func (w Word) MarshalText() ([]byte, error) {
	if w == "a" {
		return nil, errors.New("not a word")
	}
	return []byte("<" + w), nil
}

func (w *Word) UnmarshalText(text []byte) error {
	*w = Word(strings.TrimPrefix(string(text), "<"))
	return nil
}

func (f Fields) MarshalText() ([]byte, error) { return []byte("fields"), nil }

func (f *Fields) UnmarshalText(text []byte) error {
	*f = Fields{string(text): true}
	return nil
}

func (e Even) IsZero() bool { return e%2 == 0 }

func (Appender) AppendText(b []byte) ([]byte, error) { return append(b, "appended"...), nil }

func getTypes(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

var (
	plainTypes = append(getTypes(false, 0, int8(0), int32(0), int64(0), uint8(0), uint16(0), uint64(0), uintptr(0), 0.0, "",
		[]byte{}, [2]byte{}, []Octet{}, json.RawMessage{}, json.Number(""), time.Time{}, time.Second, struct{}{},
		Name(""), Blob{}, Bag{}, map[string]any{}, []any{}, Base{}, Embeds{}, List{}, Tree{}, Nest{}, NestMap{},
	), reflect.TypeFor[any](), reflect.TypeFor[any](), reflect.TypeFor[Value]())

	standardLibraryTypes = append(getTypes(float32(0), Shadows{}, Resembles{}, EmbedsPointer{}, HiddenPointer{}, HiddenBelow{},
		EmbedsTagged{}, EmbedsTime{}, EmbedsItself{}, struct{ time.Time }{}, Boxed{}, OnPointer{}, Level(0), Word(""), Fields{},
		Even(0), Appender(0), big.Int{}, net.IP{}, netip.Addr{}, func() {}, 0i,
	), reflect.TypeFor[json.Marshaler](), reflect.TypeFor[error]())

	keyTypes = getTypes("", "", "", "", Name(""), 0, uint8(0), Level(0), Word(""), json.Number(""), netip.Addr{}, 0.0, false)
)
