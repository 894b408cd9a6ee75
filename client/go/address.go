package tocsin

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const defaultAddress = "127.0.0.1:7446"

// The grammar of core/address.ts. test/vectors/addresses.json holds the cases that every client must pass.
var (
	unixAddress  = regexp.MustCompile(`(?is)^unix:(?://)?(.*)$`)
	tcpAddress   = regexp.MustCompile(`(?i)^(?:(https?)://)?([\w.-]+|\[([0-9a-f:.]+)\])(?::(\d+))?/?$`)
	defaultPorts = map[string]string{"http": "80", "https": "443"}
)

func isIPv6(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Is6()
}

func spelled(address string) string {
	return strings.TrimSpace(cmp.Or(address, os.Getenv("TOCSIN_ADDRESS"), defaultAddress))
}

// usesTLS takes a bare HOST:PORT for TLS if there is a TLS file, so that a token never goes out in plain text by a slip.
func usesTLS(address string, hasTLSFile bool) (bool, error) {
	text := spelled(address)
	lower := strings.ToLower(text)
	if hasTLSFile && (strings.HasPrefix(lower, "http://") || strings.HasPrefix(lower, "unix:")) {
		return false, fmt.Errorf("address %q has no TLS, but a CA or a client certificate is given: use https://HOST:PORT or leave that out", text)
	}
	return hasTLSFile || strings.HasPrefix(lower, "https://"), nil
}

// grpcTarget spells an address in gRPC's name syntax.
func grpcTarget(address string) (string, error) {
	text := spelled(address)
	if unix := unixAddress.FindStringSubmatch(text); unix != nil && unix[1] != "" {
		path, err := filepath.Abs(unix[1])
		return (&url.URL{Scheme: "unix", Path: path}).String(), err
	}
	if tcp := tcpAddress.FindStringSubmatch(text); tcp != nil {
		scheme, host, ipv6, digits := strings.ToLower(tcp[1]), tcp[2], tcp[3], tcp[4]
		port, err := strconv.ParseUint(cmp.Or(digits, defaultPorts[scheme]), 10, 16)
		if err == nil && port > 0 && (ipv6 == "" || isIPv6(ipv6)) {
			// This looks the name up at each attempt, where "dns" would keep an old answer for 30 s.
			return fmt.Sprintf("passthrough:///%s:%d", host, port), nil
		}
	}
	if strings.Contains(text, "@") {
		return "", errors.New("address holds a user name or password: leave them out")
	}
	return "", fmt.Errorf("address %q is not valid: use HOST:PORT, http(s)://HOST:PORT or unix:PATH", text)
}
