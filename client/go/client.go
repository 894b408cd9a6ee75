package tocsin

import (
	"context"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

const (
	callTimeout = 30 * time.Second
	// A busy server has answered, so a call waits longer for room than for an answer.
	busyPatience = 10 * callTimeout
	firstRetry   = 100 * time.Millisecond
	longestRetry = 5 * time.Second
	windowBytes  = 8 << 20
)

var fitsAHeader = regexp.MustCompile(`^[ -~]{1,512}$`)

// Client arms deadlines, puts jobs and runs workers. It is safe for concurrent use.
//
// It is also a [grpc.ClientConnInterface], so the generated clients run on it: tocsinv1.NewJobServiceClient(client).
type Client struct {
	dial    func() (*grpc.ClientConn, error)
	conn    atomic.Pointer[grpc.ClientConn]
	closing context.Context
	close   context.CancelFunc
	// The mutex orders Close with new workers and new connections.
	mutex   sync.Mutex
	workers sync.WaitGroup
}

// NewClient returns a client, which connects at its first call. The arguments are those of [Dial].
func NewClient(address string, options ...grpc.DialOption) (*Client, error) {
	return Config{Address: address}.NewClient(options...)
}

// NewClient is like the function [NewClient], with this configuration.
func (config Config) NewClient(options ...grpc.DialOption) (*Client, error) {
	// With the stock window, each large message of fires would take several turns of a busy server's event loop.
	windows := []grpc.DialOption{grpc.WithInitialWindowSize(windowBytes), grpc.WithInitialConnWindowSize(windowBytes)}
	dial, err := config.dialer(append(windows, options...))
	if err != nil {
		return nil, err
	}
	conn, err := dial()
	if err != nil {
		return nil, err
	}
	client := &Client{dial: dial}
	client.conn.Store(conn)
	client.closing, client.close = context.WithCancel(context.Background())
	return client, nil
}

// Close drains the client's workers and closes its connection. It waits for handlers and hooks, so none may call it.
func (c *Client) Close() error {
	c.mutex.Lock()
	c.close()
	c.mutex.Unlock()
	c.workers.Wait()
	return c.conn.Load().Close()
}

// Invoke makes a unary call, and repeats it while the server is busy. Unless ctx has a deadline, it waits 30 s for an
// answer and five minutes for room.
func (c *Client) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	giveUpAt, hasDeadline := ctx.Deadline()
	if !hasDeadline {
		giveUpAt = time.Now().Add(busyPatience)
	}
	try := func(ctx context.Context) error {
		if !hasDeadline && method != tocsinv1.FireService_RecoverFires_FullMethodName {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, callTimeout)
			defer cancel()
		}
		return c.conn.Load().Invoke(ctx, method, request, response, options...)
	}
	for failures := 0; ; failures++ {
		err := try(ctx)
		if !isBusy(err) {
			return err
		}
		wait := retryDelay(failures)
		if time.Until(giveUpAt) <= wait {
			return err
		}
		if pause(ctx, wait, nil); ctx.Err() != nil {
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

// NewStream opens a stream on the client's connection.
func (c *Client) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.conn.Load().NewStream(ctx, desc, method, options...)
}

// replace gives up a connection that has gone silent. Pings cannot tell, since a proxy may be answering them.
func (c *Client) replace(silent *grpc.ClientConn) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.conn.Load() != silent {
		return
	}
	if fresh, err := c.dial(); err == nil {
		c.conn.Store(fresh)
		silent.Close()
	}
}

// WithTraceparent returns a context whose calls carry a W3C trace context, which comes back on their fires.
// An invalid one is ignored, so tracing never fails a call.
func WithTraceparent(ctx context.Context, traceparent string) context.Context {
	if !fitsAHeader.MatchString(traceparent) {
		return ctx
	}
	headers, _ := metadata.FromOutgoingContext(ctx)
	headers = headers.Copy()
	headers.Set("traceparent", traceparent)
	return metadata.NewOutgoingContext(ctx, headers)
}

// isBusy says that the server had no room for the request, and changed nothing.
func isBusy(err error) bool {
	return status.Code(err) == codes.ResourceExhausted && strings.HasPrefix(status.Convert(err).Message(), "the server is busy")
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// retryDelay doubles with each failure.
func retryDelay(failures int) time.Duration {
	return jittered(min(firstRetry<<min(failures, 10), longestRetry))
}

// jittered keeps clients from acting in step.
func jittered(span time.Duration) time.Duration {
	return span/2 + rand.N(span/2)
}

// pause waits for the span, unless the context ends or wake is ready first.
func pause(ctx context.Context, span time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(span):
	case <-ctx.Done():
	case <-wake:
	}
}
