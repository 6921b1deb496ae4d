// Package encrypt encrypts a log's entries at rest, on any backend.
//
// Pass a [Keyring] to agentstorage.WithTransform or logset.Transform. Each
// entry is sealed with AES-256-GCM, names its key, and in a set is bound to its
// log's ID. IDs, times, and the number, size and order of entries are neither
// hidden nor authenticated.
package encrypt

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/envelope"
	"github.com/agentstorage/agentstorage/internal/rotation"
)

// KeySize is the length of a key, in bytes.
const KeySize = 32

// An encrypted entry is the JSON string
//
//	"$agentstorage-encrypted:v1:KEY_ID:BASE64(salt, nonce, ciphertext, tag)"
//
// Its AES key is derived from the named key and the salt. With the salt, each
// entry has 192 random bits, so a key has no practical limit on its entries.
const (
	formatPrefix = envelope.Prefix + "v1:"
	keyIDSize    = 8 // bytes, written as hexadecimal
	headerLength = len(formatPrefix) + 2*keyIDSize + len(":")
	saltSize     = 12

	keyIDLabel    = "agentstorage v1 key id"
	entryKeyLabel = "agentstorage v1 entry key"
)

// Errors to test for with errors.Is. An entry that was modified, or moved from
// another log of its set, is agentstorage.ErrCorrupt.
var (
	// ErrWrongKey reports an entry whose key is not in the keyring.
	ErrWrongKey = errors.New("wrong key")
	// ErrPlaintext reports an entry that is not encrypted.
	ErrPlaintext = errors.New("the data is not encrypted; to encrypt a plain log or set, copy it to an encrypted one")

	errNotAuthentic = fmt.Errorf("%w: the encrypted data failed authentication; it was modified, or belongs to another log ID", agentstorage.ErrCorrupt)
	errNoKeys       = base.Invalidf("the Keyring has no keys; create it with NewKeyring or ReadKeyFile")
)

// A Keyring encrypts with its current key, and decrypts with any of its keys.
// It is safe for concurrent use, and printing it shows no key.
type Keyring struct {
	keys []*key // the first is current
}

var _ agentstorage.Cipher = (*Keyring)(nil)

type key struct {
	id     string
	header string // what its entries start with
	secret []byte
}

// GenerateKey returns a new random key.
func GenerateKey() []byte {
	secret := make([]byte, KeySize)
	rand.Read(secret)
	return secret
}

// NewKeyring returns a keyring of random keys of [KeySize] bytes each.
func NewKeyring(currentKey []byte, olderKeys ...[]byte) (*Keyring, error) {
	keyring := &Keyring{}
	for i, secret := range slices.Concat([][]byte{currentKey}, olderKeys) {
		if len(secret) != KeySize {
			return nil, base.Invalidf("key %d must be %d bytes long, got %d", i+1, KeySize, len(secret))
		}
		rawID, err := hkdf.Expand(sha256.New, secret, keyIDLabel, keyIDSize)
		if err != nil {
			return nil, err
		}
		id := hex.EncodeToString(rawID)
		keyring.keys = append(keyring.keys, &key{id: id, header: formatPrefix + id + ":", secret: slices.Clone(secret)})
	}
	return keyring, nil
}

// String lists the IDs of the keys, the current one first. An ID reveals nothing
// about its key.
func (k Keyring) String() string {
	var ids []string
	for _, key := range k.keys {
		ids = append(ids, key.id)
	}
	return fmt.Sprintf("keyring%v", ids)
}

func (k *Keyring) isEmpty() bool { return k == nil || len(k.keys) == 0 }

// Encode implements agentstorage.Transform: it encrypts entry under the current key.
func (k *Keyring) Encode(scope agentstorage.Scope, entry json.RawMessage) (json.RawMessage, error) {
	if k.isEmpty() {
		return nil, errNoKeys
	}
	current := k.keys[0]
	salt := make([]byte, saltSize)
	rand.Read(salt)
	aead, err := current.deriveAEAD(salt)
	if err != nil {
		return nil, err
	}
	sealed := aead.Seal(salt, nil, entry, current.getAssociatedData(scope))
	stored := make([]byte, 0, headerLength+base64.StdEncoding.EncodedLen(len(sealed))+len(`"`))
	stored = append(stored, current.header...)
	stored = base64.StdEncoding.AppendEncode(stored, sealed)
	return append(stored, '"'), nil
}

// Decode implements agentstorage.Transform: it authenticates and decrypts stored.
func (k *Keyring) Decode(scope agentstorage.Scope, stored json.RawMessage) (json.RawMessage, error) {
	key, err := k.findKey(stored)
	if err != nil {
		return nil, err
	}
	sealed, err := strictBase64.AppendDecode(nil, stored[headerLength:len(stored)-1])
	if err != nil || len(sealed) < saltSize {
		return nil, errNotAuthentic
	}
	aead, err := key.deriveAEAD(sealed[:saltSize])
	if err != nil {
		return nil, err
	}
	entry, err := aead.Open(sealed[saltSize:saltSize], nil, sealed[saltSize:], key.getAssociatedData(scope))
	if err != nil {
		return nil, errNotAuthentic
	}
	return entry, nil
}

var strictBase64 = base64.StdEncoding.Strict()

// Reencrypt implements agentstorage.Cipher.
func (k *Keyring) Reencrypt(scope agentstorage.Scope, stored json.RawMessage) (json.RawMessage, error) {
	entry, err := k.Decode(scope, stored)
	if err != nil {
		return nil, err
	}
	if string(stored[:headerLength]) == k.keys[0].header {
		return stored, nil
	}
	return k.Encode(scope, entry)
}

// findKey returns the key that stored names. It then has a header and a closing quote.
func (k *Keyring) findKey(stored json.RawMessage) (*key, error) {
	switch {
	case k.isEmpty():
		return nil, errNoKeys
	case !envelope.IsEncrypted(stored):
		return nil, ErrPlaintext
	case len(stored) <= headerLength || stored[len(stored)-1] != '"':
		return nil, errNotAuthentic
	case string(stored[:len(formatPrefix)]) != formatPrefix:
		return nil, fmt.Errorf("%w: the encrypted data has format %q; upgrade agentstorage",
			errors.ErrUnsupported, stored[len(envelope.Prefix):len(formatPrefix)-1])
	}
	for _, key := range k.keys {
		if string(stored[:headerLength]) == key.header {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%w: the data is encrypted with key %q, which is not in %v", ErrWrongKey, stored[len(formatPrefix):headerLength-1], k)
}

func (k *key) deriveAEAD(salt []byte) (cipher.AEAD, error) {
	entryKey, err := hkdf.Expand(sha256.New, k.secret, entryKeyLabel+string(salt), KeySize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(entryKey)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (k *key) getAssociatedData(scope agentstorage.Scope) []byte {
	kind := "entry:"
	if scope.IsMetadata {
		kind = "metadata:"
	}
	return []byte(k.header + kind + scope.LogID)
}

// Rotate encrypts under the current key every entry of log that is under an
// older one, and returns how many those were. log may be the encrypted view or
// the log beneath it. It is atomic and streams, as agentstorage.Rewrite does.
// It fails with agentstorage.ErrConflict if a writer appended under an older key
// meanwhile. For a whole set with its metadata, use its RotateKeys method.
func Rotate[T any](ctx context.Context, log agentstorage.Log[T], keys *Keyring) (int, error) {
	result, err := rotation.RotateLog(ctx, log, keys)
	if err != nil {
		return 0, err
	}
	last, err := rotation.ReadLastEntry(ctx, log)
	if err != nil || bytes.Equal(last, result.LastOutput) {
		return result.ChangedCount, err
	}
	return result.ChangedCount, rotation.VerifyLog(ctx, log, keys)
}
