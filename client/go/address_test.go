package tocsin

import "testing"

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
