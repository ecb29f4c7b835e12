package noderuntime

import (
	"bufio"
	"errors"
	"io"
)

// piped joins a producer to a consumer. The producer's own failure comes first,
// since the consumer would only complain of a broken stream.
func piped(produce func(io.Writer) error, consume func(io.Reader) error) error {
	reader, writer := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		buffered := bufio.NewWriterSize(writer, 64<<10)
		err := produce(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		_ = writer.CloseWithError(err)
		produced <- err
	}()
	consumed := consume(reader)
	_ = reader.Close()
	if err := <-produced; err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return consumed
}
