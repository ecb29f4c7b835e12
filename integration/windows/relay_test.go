//go:build wine

package windows

import (
	"io"
	"log"
	"net"
	"strings"

	"github.com/devload/devload/integration/lab"
)

// serveOnLoopback passes TCP connections on to an engine's Unix socket, which Wine cannot open.
func serveOnLoopback(engine *lab.Engine) (*net.TCPListener, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return // The listener was closed.
			}
			go relay(client, strings.TrimPrefix(engine.Host, "unix://"))
		}
	}()
	return listener, nil
}

func relay(client *net.TCPConn, socket string) {
	defer client.Close()
	engine, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		log.Print(err)
		return
	}
	defer engine.Close()
	// A copy that fails shows on the other side as a connection that ended.
	go func() {
		_, _ = io.Copy(engine, client)
		_ = engine.CloseWrite() // An exec's output goes on after its input has ended.
	}()
	_, _ = io.Copy(client, engine)
}
