package tocsin

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const defaultAddress = "127.0.0.1:7446"

var (
	unixAddress = regexp.MustCompile(`(?i)^unix:(?://)?(.+)$`)
	tcpAddress  = regexp.MustCompile(`(?i)^(?:https?://)?([\w.-]+|\[[0-9a-f:.]+\]):(\d{1,5})/?$`)
)

func spelled(address string) string {
	return strings.TrimSpace(cmp.Or(address, os.Getenv("TOCSIN_ADDRESS"), defaultAddress))
}

// usesTLS takes a bare HOST:PORT for TLS if there is a CA, so that a token never goes out in plain text by a slip.
func usesTLS(address string, hasCA bool) (bool, error) {
	text := spelled(address)
	lower := strings.ToLower(text)
	if hasCA && (strings.HasPrefix(lower, "http://") || strings.HasPrefix(lower, "unix:")) {
		return false, fmt.Errorf("address %q has no TLS, but a CA is given: use https://HOST:PORT or leave the CA out", text)
	}
	return hasCA || strings.HasPrefix(lower, "https://"), nil
}

// grpcTarget spells an address in gRPC's name syntax.
func grpcTarget(address string) (string, error) {
	text := spelled(address)
	if unix := unixAddress.FindStringSubmatch(text); unix != nil {
		path, err := filepath.Abs(unix[1])
		return (&url.URL{Scheme: "unix", Path: path}).String(), err
	}
	if tcp := tcpAddress.FindStringSubmatch(text); tcp != nil {
		if port, err := strconv.ParseUint(tcp[2], 10, 16); err == nil && port > 0 {
			// This looks the name up at each attempt, where "dns" would keep an old answer for 30 s.
			return "passthrough:///" + tcp[1] + ":" + tcp[2], nil
		}
	}
	if strings.Contains(text, "@") {
		return "", errors.New("address holds a user name or password: leave them out")
	}
	return "", fmt.Errorf("address %q is not valid: use HOST:PORT, http(s)://HOST:PORT or unix:PATH", text)
}
