package webaccess_test

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/webaccess"
)

func newLoopbackRequest(host string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Host, r.RemoteAddr = host, "127.0.0.1:50000"
	return r
}

func TestHostList_Allows(t *testing.T) {
	hosts, err := webaccess.NewHostList("Stores.Example.com:80")
	require.NoError(t, err)
	for _, host := range []string{"127.0.0.1:12233", "localhost:8080", "LocalHost.", "[::1]:12233", "[::1]", "stores.example.com:443"} {
		assert.True(t, hosts.Allows(newLoopbackRequest(host)), host)
	}
	for _, host := range []string{"", "example.com", "localhost.example.com:12233", "127.0.0.1.example.com", "0.0.0.0:12233", "192.0.2.1"} {
		assert.False(t, hosts.Allows(newLoopbackRequest(host)), host)
	}
}

func TestNewHostList_InvalidName(t *testing.T) {
	for _, name := range []string{"", "https://example.com", "a b"} {
		_, err := webaccess.NewHostList(name)
		assert.ErrorIs(t, err, fs.ErrInvalid, name)
	}
}

func TestIsLocalRequest_RejectsRemoteAndProxied(t *testing.T) {
	assert.True(t, webaccess.IsLocalRequest(newLoopbackRequest("localhost")))

	remote := newLoopbackRequest("localhost")
	remote.RemoteAddr = "192.0.2.9:50000"
	assert.False(t, webaccess.IsLocalRequest(remote))

	for _, header := range []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"} {
		proxied := newLoopbackRequest("localhost")
		proxied.Header.Set(header, "192.0.2.9")
		assert.False(t, webaccess.IsLocalRequest(proxied), header)
	}
}

func TestGetListenHosts_OmitsWildcards(t *testing.T) {
	for _, address := range []string{":80", "0.0.0.0:80", "[::]:80"} {
		assert.Empty(t, webaccess.GetListenHosts(address), address)
	}
	assert.Equal(t, []string{"box.example.com"}, webaccess.GetListenHosts("box.example.com:80"))
}

func TestGetBearerToken_RequiresBearerScheme(t *testing.T) {
	for header, expected := range map[string]string{"bearer secret": "secret", "Basic secret": "", "": ""} {
		r := newLoopbackRequest("localhost")
		r.Header.Set("Authorization", header)
		assert.Equal(t, expected, webaccess.GetBearerToken(r), header)
	}
}
