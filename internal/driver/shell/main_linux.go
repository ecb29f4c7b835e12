package shell

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
)

// init turns the program into the relay, if it was started as the copy that a node keeps.
func init() {
	if len(os.Args) == 2 && os.Args[0] == OwnRelay {
		serveRelay(os.Stdin, os.Stdout, os.Args[1])
		os.Exit(ownRelayStatus)
	}
}

// serveRelay does what the Perl relay does. It writes nothing once it has returned.
func serveRelay(input io.Reader, output io.Writer, socket string) {
	var writing sync.Mutex
	defer writing.Lock() // It stays locked, so that the program does not end within a frame.
	send := func(frames ...[]byte) {
		writing.Lock()
		defer writing.Unlock()
		var framed []byte
		for _, data := range frames {
			framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(data))), data...)
		}
		_, _ = output.Write(framed) // The input ends too if nobody listens.
	}
	to := io.Discard
	connection, err := new(net.Dialer).DialContext(context.Background(), "unix", socket)
	if err != nil {
		send(nil, fmt.Append(nil, err))
	} else {
		to = connection
		go func() {
			answer := make([]byte, largestFrame)
			for n, err := connection.Read(answer); err == nil; n, err = connection.Read(answer) {
				send(answer[:n])
			}
			send(nil, fmt.Appendf(nil, "the socket %s was closed", socket))
		}()
	}
	buffer := make([]byte, largestFrame)
	for {
		data, err := readFrame(input, buffer)
		if err != nil || len(data) == 0 {
			return
		}
		_, _ = to.Write(data) // The reader reports a closed socket.
	}
}
