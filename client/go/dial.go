// Package tocsin connects to Tocsin, a sidecar that turns deadlines and recurring jobs into durable events.
// A [Client] arms deadlines, puts jobs and runs workers.
// The messages and the service clients are in tocsin.invalid/tocsin/gen/tocsin/v1.
package tocsin

import (
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

// Config says where a sidecar is and how to get in. An empty field takes its default.
type Config struct {
	// Address is as for [Dial].
	Address string
	// Token is sent with every call. Default, if there is no token file: TOCSIN_TOKEN.
	Token string
	// TokenFile names a file whose first token is sent, and which may change. Default: TOCSIN_TOKEN_FILE.
	TokenFile string
	// TLSCAFile turns TLS on, and names the PEM authorities to trust. Default: TOCSIN_TLS_CA.
	TLSCAFile string
	// TLSClientCertFile turns TLS on, and names a PEM certificate chain for mutual TLS. Default: TOCSIN_TLS_CLIENT_CERT.
	TLSClientCertFile string
	// TLSClientKeyFile names that certificate's PEM key. Default: TOCSIN_TLS_CLIENT_KEY.
	TLSClientKeyFile string
}

// Dial returns a connection to a sidecar. It connects at the first call, and again whenever the connection is lost.
//
// The address is HOST:PORT, http(s)://HOST[:PORT] or unix:PATH. An empty one means TOCSIN_ADDRESS, else 127.0.0.1:7446.
// The token and the TLS files are the defaults of [Config]. The options override Tocsin's.
func Dial(address string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return Config{Address: address}.Dial(options...)
}

// Dial is like the function [Dial], with this configuration.
func (config Config) Dial(options ...grpc.DialOption) (*grpc.ClientConn, error) {
	dial, err := config.dialer(options)
	if err != nil {
		return nil, err
	}
	return dial()
}

// dialer checks the configuration once, for any number of connections.
func (config Config) dialer(options []grpc.DialOption) (func() (*grpc.ClientConn, error), error) {
	target, err := grpcTarget(config.Address)
	if err != nil {
		return nil, err
	}
	transport, err := config.transportCredentials()
	if err != nil {
		return nil, err
	}
	token, err := newBearer(config)
	if err != nil {
		return nil, err
	}
	defaults := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		// The stock backoff grows to two minutes, by which a restarted sidecar's fires would be late.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 5 * time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
	}
	if token != nil {
		defaults = append(defaults, grpc.WithPerRPCCredentials(token))
	}
	options = append(defaults, options...)
	return func() (*grpc.ClientConn, error) { return grpc.NewClient(target, options...) }, nil
}

func (config Config) transportCredentials() (credentials.TransportCredentials, error) {
	files := tlsFiles{
		ca:   settingOf("TLSCAFile", config.TLSCAFile, "TOCSIN_TLS_CA"),
		cert: settingOf("TLSClientCertFile", config.TLSClientCertFile, "TOCSIN_TLS_CLIENT_CERT"),
		key:  settingOf("TLSClientKeyFile", config.TLSClientKeyFile, "TOCSIN_TLS_CLIENT_KEY"),
	}
	if (files.cert.value == "") != (files.key.value == "") {
		return nil, fmt.Errorf("a client certificate needs both %s and %s", files.cert.field, files.key.field)
	}
	if isTLS, err := usesTLS(config.Address, files.ca.value != "" || files.cert.value != ""); !isTLS {
		return insecure.NewCredentials(), err
	}
	first, err := files.read()
	if err != nil {
		return nil, err
	}
	return &renewingTLS{TransportCredentials: first, files: files, latest: first}, nil
}
