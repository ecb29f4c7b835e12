package copier

import (
	"io"
	"net/rpc"
	"os"
	"syscall"
)

// init turns the program into the helper. It is not left to main, so that programs which use the Go API copy too.
func init() {
	if os.Args[0] != programPath {
		return
	}
	syscall.Umask(0)
	server := rpc.NewServer()
	if err := server.RegisterName(serviceName, &service{}); err != nil {
		panic(err)
	}
	server.ServeConn(standardStreams{os.Stdout})
	os.Exit(1)
}

type standardStreams struct{ io.WriteCloser }

// Read ends the helper as soon as its caller has gone. net/rpc would first finish the calls that are under way.
func (standardStreams) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	if err != nil {
		os.Exit(0)
	}
	return n, nil
}
