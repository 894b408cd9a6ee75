package tocsin

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

const rereadInterval = time.Second

var (
	validToken = regexp.MustCompile(`^[!-~]+$`)
	lineEnd    = regexp.MustCompile(`\r\n?|\n`)
)

// setting is a value and the field or variable that it came from. Errors give only the latter,
// since even a path may be a secret given by mistake.
type setting struct{ field, value string }

func settingOf(field, value, variable string) setting {
	if value != "" {
		return setting{field, value}
	}
	return setting{variable, os.Getenv(variable)}
}

func (file setting) read() (string, error) {
	content, err := os.ReadFile(file.value)
	if err != nil {
		return "", fmt.Errorf("%s: cannot be read (%w); give the path of a readable file", file.field, errors.Unwrap(err))
	}
	return strings.TrimPrefix(string(content), "\uFEFF"), nil
}

func (token setting) asToken() (string, error) {
	if text := strings.TrimSpace(token.value); validToken.MatchString(text) {
		return text, nil
	}
	return "", fmt.Errorf("%s: is not a token; a token is ASCII letters, digits and punctuation, with no spaces", token.field)
}

func (file setting) firstToken() (string, error) {
	text, err := file.read()
	if err != nil {
		return "", err
	}
	for index, line := range lineEnd.Split(text, -1) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return setting{fmt.Sprintf("%s, line %d", file.field, index+1), line}.asToken()
		}
	}
	return "", fmt.Errorf("%s: holds no token; write one on each line", file.field)
}

// bearer adds the current token to each call.
type bearer struct {
	read   func() (string, error)
	mutex  sync.Mutex
	token  string
	readAt time.Time
}

// newBearer returns nil if there is no token.
func newBearer(config Config) (*bearer, error) {
	token := settingOf("Token", config.Token, "TOCSIN_TOKEN")
	file := settingOf("TokenFile", config.TokenFile, "TOCSIN_TOKEN_FILE")
	read := token.asToken
	switch {
	case config.Token != "" && config.TokenFile != "":
		return nil, errors.New("Token and TokenFile are both given: leave one out")
	case cmp.Or(token.value, file.value) == "":
		return nil, nil
	case config.Token == "" && file.value != "":
		read = file.firstToken
	}
	first, err := read()
	if err != nil {
		return nil, err
	}
	return &bearer{read: read, token: first, readAt: time.Now()}, nil
}

func (b *bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if time.Since(b.readAt) >= rereadInterval {
		b.readAt = time.Now()
		// The file may be in mid-rewrite. The server judges whether the last token is still good.
		if token, err := b.read(); err == nil {
			b.token = token
		}
	}
	return map[string]string{"authorization": "Bearer " + b.token}, nil
}

// RequireTransportSecurity is false, since a sidecar is usually on loopback or a unix socket.
func (*bearer) RequireTransportSecurity() bool { return false }

// trusting trusts the authorities in the file, or the system's if none is named.
func trusting(caFile setting) (*tls.Config, error) {
	if caFile.value == "" {
		return &tls.Config{}, nil
	}
	pem, err := caFile.read()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(pem)) {
		return nil, fmt.Errorf("%s: holds no certificate, or a damaged one; give a PEM file", caFile.field)
	}
	return &tls.Config{RootCAs: roots}, nil
}

type tlsFiles struct{ ca, cert, key setting }

func (files tlsFiles) read() (credentials.TransportCredentials, error) {
	settings, err := trusting(files.ca)
	if err != nil {
		return nil, err
	}
	if files.cert.value != "" {
		cert, certErr := files.cert.read()
		key, keyErr := files.key.read()
		if err := cmp.Or(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
		if err != nil {
			return nil, fmt.Errorf("%s and %s: are not a PEM certificate and its unencrypted key (%w)", files.cert.field, files.key.field, err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(settings), nil
}

// renewingTLS reads the files for each connection, so that a renewed certificate needs no restart.
type renewingTLS struct {
	credentials.TransportCredentials
	files  tlsFiles
	mutex  sync.Mutex
	latest credentials.TransportCredentials
}

func (r *renewingTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	r.mutex.Lock()
	// The files may be in mid-rewrite, and then the last good ones serve.
	if fresh, err := r.files.read(); err == nil {
		r.latest = fresh
	}
	latest := r.latest
	r.mutex.Unlock()
	return latest.ClientHandshake(ctx, authority, conn)
}

func (r *renewingTLS) Clone() credentials.TransportCredentials { return r }
