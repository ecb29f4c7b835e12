// Command enginepipe serves an engine on a named pipe, as Docker Desktop does.
//
//	enginepipe PIPE HOST:PORT
//
// It prints one line once it listens, and passes each connection on to the engine at HOST:PORT.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/Microsoft/go-winio"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: enginepipe PIPE HOST:PORT")
	}
	// Only in message mode can a client end its input and go on reading, as `docker exec` does.
	listener, err := winio.ListenPipe(os.Args[1], &winio.PipeConfig{
		MessageMode: true, InputBufferSize: 64 << 10, OutputBufferSize: 64 << 10,
	})
	if err != nil {
		log.Fatal(err)
	}
	// go-winio reserves the name with an instance of the pipe that it never serves. Windows keeps
	// clients away from that one, but Wine gives it to a client, who then waits for ever. So take it.
	unserved, err := winio.DialPipe(os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	defer unserved.Close()
	fmt.Println("listening")
	for {
		client, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go forward(client, os.Args[2])
	}
}

func forward(client net.Conn, address string) {
	defer client.Close()
	engine, err := net.Dial("tcp", address)
	if err != nil {
		log.Print(err)
		return
	}
	defer engine.Close()
	// A copy that fails shows on the other side as a connection that ended.
	go func() {
		_, _ = io.Copy(engine, client)
		_ = engine.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, engine)
}
