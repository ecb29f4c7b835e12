package shell

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

func framed(data string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}

func TestOwnRelayLeavesWhatFollowsItsLastFrame(t *testing.T) {
	echoOnce := serve(t, func(connection net.Conn) { _, _ = io.CopyN(connection, connection, 5) })
	for socket, want := range map[string][]string{
		echoOnce:        {"hello", "", "was closed"},
		"/no/such/file": {"", "no such file"},
	} {
		input, sending := io.Pipe()
		answers, output := io.Pipe()
		left := make(chan []byte)
		go func() {
			serveRelay(input, output, socket)
			rest, _ := io.ReadAll(input)
			left <- rest
		}()
		var greeting sync.WaitGroup
		greeting.Go(func() { _, _ = sending.Write(framed("hello")) })
		for _, text := range want {
			got, err := readFrame(answers, make([]byte, largestFrame))
			if err != nil || !strings.Contains(string(got), text) || (text == "") != (len(got) == 0) {
				t.Fatalf("got the frame %q, %v; want %q", got, err, text)
			}
		}
		greeting.Wait()
		_, _ = sending.Write(bytes.Join([][]byte{framed("dropped"), framed(""), []byte("echo next")}, nil))
		_ = sending.Close()
		if rest := <-left; string(rest) != "echo next" {
			t.Errorf("the shell would read %q", rest)
		}
	}
}
