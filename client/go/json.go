package tocsin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/structpb"
)

const (
	maxValueBytes = 64 << 10
	maxValueDepth = 24
	maxExact      = 1 << 53
)

// encodePayload refuses what the server could not keep, and a whole number that would lose digits.
func encodePayload(payload any) (*structpb.Value, []byte, error) {
	return encodeValue(payload, "payload", false)
}

// encodeResult keeps such a number as text, since the work is done and nobody is there to mend it.
func encodeResult(result any) (_ *structpb.Value, _ []byte, err error) {
	// A MarshalJSON that panics must not have work that is done run again.
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("result is not JSON: panic: %v", reason)
		}
	}()
	return encodeValue(result, "result", true)
}

// encodeValue returns the input as a message and as JSON text, or neither for nil.
func encodeValue(input any, field string, quoteLarge bool) (*structpb.Value, []byte, error) {
	if input == nil {
		return nil, nil, nil
	}
	text, err := marshal(input)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%s is not JSON: %w", field, err)
	case len(text) > maxValueBytes:
		return nil, nil, fmt.Errorf("%s is %d bytes as JSON, and the limit is 64 KiB", field, len(text))
	case !utf8.Valid(text):
		return nil, nil, errors.New(field + " is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, nil, fmt.Errorf("%s is not JSON: %w", field, err)
	}
	value, err := toValue(tree, 0, quoteLarge)
	if err != nil {
		return nil, nil, fmt.Errorf("%s%w", field, err)
	}
	return value, text, nil
}

// toValue returns an error that starts with the path to the fault.
func toValue(tree any, depth int, quoteLarge bool) (value *structpb.Value, err error) {
	switch tree.(type) {
	case []any, map[string]any:
		if depth >= maxValueDepth {
			return nil, fmt.Errorf(": is nested more than %d deep", maxValueDepth)
		}
	}
	switch tree := tree.(type) {
	case json.Number:
		if losesDigits(string(tree)) {
			if quoteLarge {
				return structpb.NewStringValue(string(tree)), nil
			}
			return nil, fmt.Errorf(": %.40s is beyond 2^53 and would lose digits; pass it as text", tree)
		}
		number, err := tree.Float64()
		if err != nil {
			return nil, fmt.Errorf(": %.40s is too large for a number; pass it as text", tree)
		}
		return structpb.NewNumberValue(number), nil
	case []any:
		items := make([]*structpb.Value, len(tree))
		for index, item := range tree {
			if items[index], err = toValue(item, depth+1, quoteLarge); err != nil {
				return nil, fmt.Errorf("[%d]%w", index, err)
			}
		}
		return structpb.NewListValue(&structpb.ListValue{Values: items}), nil
	case map[string]any:
		fields := make(map[string]*structpb.Value, len(tree))
		for key, item := range tree {
			if fields[key], err = toValue(item, depth+1, quoteLarge); err != nil {
				return nil, fmt.Errorf(".%.40s%w", key, err)
			}
		}
		return structpb.NewStructValue(&structpb.Struct{Fields: fields}), nil
	}
	return structpb.NewValue(tree)
}

func losesDigits(number string) bool {
	whole, err := strconv.ParseInt(number, 10, 64)
	return !strings.ContainsAny(number, ".eE") && (err != nil || whole > maxExact || whole < -maxExact)
}

// decodeValue writes whole numbers without a fraction or an exponent, so that they unmarshal into integers.
func decodeValue(value *structpb.Value) json.RawMessage {
	if value == nil {
		return nil
	}
	// AsInterface gives only what JSON can hold.
	text, _ := marshal(value.AsInterface())
	return text
}

// marshal leaves "<", ">" and "&" as they are, since escapes would count against the limit on size.
func marshal(input any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(input)
	return bytes.TrimSpace(buffer.Bytes()), err
}
