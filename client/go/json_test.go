package tocsin

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestPayloadComesBackWhole(t *testing.T) {
	const text = `{"id":9007199254740992,"list":[42,0.5,null,"<é>"]}`
	value, _, err := encodePayload(json.RawMessage(text))
	if got := string(decodeValue(value)); err != nil || got != text {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestPayloadIsRefused(t *testing.T) {
	for want, payload := range map[string]any{
		"payload.ids[1]: 9007199254740993 is beyond 2^53": map[string][]int64{"ids": {1, maxExact + 1}},
		"18446744073709551615 is beyond":                  ^uint64(0),
		"is not JSON":                                     make(chan int),
		"64 KiB":                                          strings.Repeat("a", maxValueBytes),
		"24 deep":                                         json.RawMessage(strings.Repeat("[", 25) + strings.Repeat("]", 25)),
	} {
		if _, _, err := encodePayload(payload); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestLargeResultBecomesText(t *testing.T) {
	if value, _, err := encodeResult(int64(-maxExact - 1)); err != nil || value.GetStringValue() != "-9007199254740993" {
		t.Errorf("got %v, %v", value, err)
	}
}

func TestExpiryIsNeverEarly(t *testing.T) {
	if claim, err := (Claim{Expires: In(1001 * time.Millisecond)}).message(); err != nil || claim.GetTtlSeconds() != 2 {
		t.Errorf("got %v, %v", claim, err)
	}
	if claim, err := (Claim{Expires: At(time.Time{})}).message(); err == nil {
		t.Errorf("no time gave %v", claim)
	}
}
