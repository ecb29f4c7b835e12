package registry

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"testing"
)

// disguised is a connection to loopback that claims another peer.
type disguised struct {
	net.Conn
	peer net.Addr
}

func (d disguised) RemoteAddr() net.Addr { return d.peer }

func TestRegistryOnAPrivateNetworkIsNotOpenToAll(t *testing.T) {
	server := answering(t, http.StatusOK)
	for peer, isOpen := range map[string]bool{
		"203.0.113.7:443": true, "[2001:db8::7]:443": true,
		"10.1.2.3:443": false, "192.168.0.9:443": false, "100.101.102.103:443": false, "[fd00::1]:443": false,
	} {
		base, err := newBaseTransport(server.Listener.Addr().String(), Options{anonymous: true})
		if err != nil {
			t.Fatal(err)
		}
		base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			connection, err := dial(ctx, network, address)
			return disguised{connection, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(peer))}, err
		}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/v2/", http.NoBody)
		response, err := base.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		base.CloseIdleConnections()
		if got := (&Repository{base: base}).isAnonymous(); got != isOpen {
			t.Errorf("a registry at %s counts as open to all: %t", peer, got)
		}
	}
}
