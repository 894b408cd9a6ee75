// Package tocsin connects to Tocsin, a sidecar that turns deadlines and recurring jobs into durable events.
// The messages and the service clients are in tocsin.invalid/tocsin/gen/tocsin/v1.
package tocsin

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

// Dial returns a connection to a sidecar. It connects at the first call, and again whenever the connection is lost.
//
// The address is HOST:PORT, http://HOST:PORT or unix:PATH. An empty one means TOCSIN_ADDRESS, else 127.0.0.1:7446.
// The options override Tocsin's.
func Dial(address string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	target, err := grpcTarget(address)
	if err != nil {
		return nil, err
	}
	defaults := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		// The stock backoff grows to two minutes, by which a restarted sidecar's fires would be late.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 5 * time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
	}
	return grpc.NewClient(target, append(defaults, options...)...)
}
