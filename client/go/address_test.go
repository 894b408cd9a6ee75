package tocsin

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSharedCases(t *testing.T) {
	var cases struct {
		TCP []struct {
			Address, HostPort string
			TLS               bool
		}
		Unix                  []struct{ Address, Path string }
		Invalid, WithPassword []string
	}
	text, err := os.ReadFile("../../test/vectors/addresses.json")
	if err == nil {
		err = json.Unmarshal(text, &cases)
	}
	if err != nil || min(len(cases.TCP), len(cases.Unix), len(cases.Invalid), len(cases.WithPassword)) == 0 {
		t.Fatalf("cases are missing: %v", err)
	}
	for _, row := range cases.TCP {
		got, err := grpcTarget(row.Address)
		isTLS, _ := usesTLS(row.Address, false)
		if err != nil || got != "passthrough:///"+row.HostPort || isTLS != row.TLS {
			t.Errorf("%+v: got %q, TLS %v, %v", row, got, isTLS, err)
		}
	}
	for _, row := range cases.Unix {
		want, _ := filepath.Abs(row.Path)
		got, err := grpcTarget(row.Address)
		if target, _ := url.Parse(got); err != nil || target.Scheme != "unix" || target.Path != want {
			t.Errorf("%+v: got %q, %v", row, got, err)
		}
	}
	for _, address := range cases.Invalid {
		if got, err := grpcTarget(address); err == nil || !strings.Contains(err.Error(), "use HOST:PORT") {
			t.Errorf("%q: got %q, %v", address, got, err)
		}
	}
	for _, address := range cases.WithPassword {
		_, err := grpcTarget(address)
		if err == nil || !strings.Contains(err.Error(), "password") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

func TestTarget(t *testing.T) {
	for _, row := range []struct{ address, variable, want string }{
		{"", "", "passthrough:///127.0.0.1:7446"},
		{"", "localhost:1\r\n", "passthrough:///localhost:1"},
		{"[::1]:2", "localhost:1", "passthrough:///[::1]:2"},
		{"HTTP://localhost:3/", "", "passthrough:///localhost:3"},
		{"unix:///run/a b#.sock", "", "unix:///run/a%20b%23.sock"},
	} {
		t.Setenv("TOCSIN_ADDRESS", row.variable)
		if got, err := grpcTarget(row.address); err != nil || got != row.want {
			t.Errorf("%+v: got %q, %v", row, got, err)
		}
	}
}
