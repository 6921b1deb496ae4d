package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// StartTLS returns a real server that speaks only TLS, with a certificate that
// nobody trusts.
func StartTLS(t testing.TB) *Server {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	s := startServer(t, func(directory, port string) []string {
		path := filepath.Join(directory, "server.pem")
		require.NoError(t, os.WriteFile(path, text, 0o600))
		return append([]string{"--port", "0", "--tls-port", port, "--tls-cert-file", path, "--tls-key-file", path, "--tls-auth-clients", "no"}, defaultArgs...)
	})
	s.URL = "rediss://" + s.Addr
	return s
}
