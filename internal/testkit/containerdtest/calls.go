package containerdtest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/proto"
)

// Call is one request to the server. A stream makes one for each message that the client sends.
type Call struct {
	// Method is the service and the method, such as "Diff.Apply" or "ImageService.ListImages".
	Method string
	// Connection is the same for all calls that came over one connection.
	Connection int64
	Request    proto.Message
}

// Hook runs before the server handles a call. It may block, or change the request.
// If it returns an error, the client gets that error, and the call has no effect.
type Hook func(ctx context.Context, call Call) error

// SetHook replaces the hook. Nil removes it. Concurrent calls run the hook concurrently.
func (s *Server) SetHook(hook Hook) {
	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	s.calls.hook = hook
}

// TakeCalls returns the calls that have arrived since it was last called, with their requests as they arrived.
func (s *Server) TakeCalls() []Call {
	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	taken := s.calls.calls
	s.calls.calls = nil
	return taken
}

// IsWrite reports whether the call may change what containerd stores. An unknown method counts as a write.
func (c Call) IsWrite() bool {
	_, method, _ := strings.Cut(c.Method, ".")
	reads := []string{"Get", "ImageFsInfo", "ImageStatus", "Info", "Plugins", "Read", "Stat", "Status", "Version"}
	return !strings.HasPrefix(method, "List") && !slices.Contains(reads, method)
}

// callLog records the calls, and runs the hook.
type callLog struct {
	connections atomic.Int64

	mu    sync.Mutex
	calls []Call
	hook  Hook
}

func (l *callLog) serverOptions() []grpc.ServerOption {
	const largestMessage = 16 << 20 // As in defaults/defaults.go.
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(largestMessage),
		grpc.StatsHandler(l),
		grpc.UnaryInterceptor(l.interceptUnary),
		grpc.StreamInterceptor(l.interceptStream),
	}
}

// record takes a full method name, such as /containerd.services.diff.v1.Diff/Apply.
func (l *callLog) record(ctx context.Context, fullMethod string, request any) error {
	method := strings.Replace(fullMethod[strings.LastIndex(fullMethod, ".")+1:], "/", ".", 1)
	connection, _ := ctx.Value(connectionKey{}).(int64)
	message, _ := request.(proto.Message)

	l.mu.Lock()
	l.calls = append(l.calls, Call{Method: method, Connection: connection, Request: proto.Clone(message)})
	hook := l.hook
	l.mu.Unlock()

	if hook == nil {
		return nil
	}
	return hook(ctx, Call{Method: method, Connection: connection, Request: message})
}

func (l *callLog) interceptUnary(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	if err := l.record(ctx, info.FullMethod, request); err != nil {
		return nil, err
	}
	return handle(ctx, request)
}

func (l *callLog) interceptStream(
	service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler,
) error {
	return handle(service, recordedStream{ServerStream: stream, log: l, fullMethod: info.FullMethod})
}

type recordedStream struct {
	grpc.ServerStream
	log        *callLog
	fullMethod string
}

func (s recordedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	return s.log.record(s.Context(), s.fullMethod, request)
}

type connectionKey struct{}

// TagConn numbers the connections. The three methods after it only complete stats.Handler.
func (l *callLog) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return context.WithValue(ctx, connectionKey{}, l.connections.Add(1))
}

func (*callLog) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (*callLog) HandleConn(context.Context, stats.ConnStats) {}

func (*callLog) HandleRPC(context.Context, stats.RPCStats) {}
