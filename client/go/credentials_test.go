package tocsin

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestTokenFollowsItsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	save := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("old")
	token, err := newBearer(Config{TokenFile: path})
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []struct{ text, want string }{{"new\nold\n", "Bearer new"}, {"", "Bearer new"}} {
		save(row.text)
		token.readAt = time.Time{}
		if got, err := token.GetRequestMetadata(t.Context()); err != nil || got["authorization"] != row.want {
			t.Errorf("%+v: got %q, %v", row, got, err)
		}
	}
}

func TestFieldWinsOverVariable(t *testing.T) {
	t.Setenv("TOCSIN_TOKEN_FILE", filepath.Join(t.TempDir(), "absent"))
	if token, err := newBearer(Config{Token: "given"}); err != nil || token.token != "given" {
		t.Errorf("got %v, %v", token, err)
	}
	if _, err := (Config{Token: "a", TokenFile: "b"}).Dial(); err == nil {
		t.Error("both a token and a file were taken")
	}
}
