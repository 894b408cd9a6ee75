package tocsin

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

// Bundle is the claims of one source.
type Bundle struct {
	Source string
	Claims []Claim
	// Topic is that of the fires. Default: a pending deadline's own, else "deadlines".
	Topic string
	// RunID names the Flow run. Default: taken from the source.
	RunID string
	// Replace also removes the source's deadlines that are not listed.
	Replace bool
	// Withdraw also skips the undelivered fires of the deadlines that this bundle moves or removes.
	Withdraw bool
}

// Claim is something that expires.
type Claim struct {
	ID string
	// Expires is required. Make it with [At] or [In].
	Expires Expiry
	// Payload comes back on the fire, as [encoding/json] writes it. A whole number beyond 2^53 is refused.
	Payload any
}

// Expiry is when a claim expires. The zero value is refused, so a forgotten time neither fires nor removes a deadline.
type Expiry struct {
	at  time.Time
	ttl *time.Duration
}

// At is an instant, which is rounded up to the millisecond.
func At(instant time.Time) Expiry { return Expiry{at: instant} }

// In is a span on the server's clock, which is rounded up to whole seconds. Arming again renews it.
func In(span time.Duration) Expiry { return Expiry{ttl: &span} }

// Arm sets the deadlines of a bundle's claims, and returns once they are on disk. The response lists the claims that
// were skipped, but only counts those that were armed.
func (c *Client) Arm(ctx context.Context, bundle Bundle, options ...grpc.CallOption) (*tocsinv1.ArmResponse, error) {
	message := &tocsinv1.Bundle{Source: bundle.Source, RunId: bundle.RunID, Replace: bundle.Replace, Withdraw: bundle.Withdraw}
	for _, claim := range bundle.Claims {
		encoded, err := claim.message()
		if err != nil {
			return nil, err
		}
		message.Claims = append(message.Claims, encoded)
	}
	request := &tocsinv1.ArmRequest{Bundles: []*tocsinv1.Bundle{message}, Topic: bundle.Topic, OmitArmed: true}
	return tocsinv1.NewSchedulerServiceClient(c).Arm(ctx, request, options...)
}

func (claim Claim) message() (*tocsinv1.Claim, error) {
	message := &tocsinv1.Claim{Id: claim.ID, ExpiresAt: timestampOf(claim.Expires.at)}
	if ttl := claim.Expires.ttl; ttl != nil {
		if *ttl > math.MaxInt32*time.Second {
			return nil, invalid("claim %q: %v is too long for tocsin.In; use tocsin.At", claim.ID, *ttl)
		}
		message.TtlSeconds = proto.Int32(int32((max(*ttl, 0) + time.Second - 1) / time.Second))
	} else if message.ExpiresAt == nil {
		return nil, invalid("claim %q: Expires has no time; set it with tocsin.At or tocsin.In", claim.ID)
	}
	_, text, err := encodePayload(claim.Payload)
	if err != nil {
		return nil, invalid("claim %q: %v", claim.ID, err)
	}
	if text != nil {
		message.PayloadJson = proto.String(string(text))
	}
	return message, nil
}

// Cancellation names pending deadlines of one source.
type Cancellation struct {
	Source string
	// IDs are those of the claims. An empty list cancels nothing.
	IDs []string
	// All cancels every deadline of the source, in place of IDs.
	All bool
	// Withdraw also skips the fires that no subscriber has been given yet.
	Withdraw bool
}

// Cancel removes pending deadlines.
func (c *Client) Cancel(ctx context.Context, which Cancellation, options ...grpc.CallOption) (*tocsinv1.CancelResponse, error) {
	switch {
	case which.All && len(which.IDs) > 0:
		return nil, invalid("IDs and All are both given: leave one out")
	case !which.All && len(which.IDs) == 0:
		return &tocsinv1.CancelResponse{}, nil
	}
	request := &tocsinv1.CancelRequest{Source: which.Source, ClaimIds: which.IDs, Withdraw: which.Withdraw}
	return tocsinv1.NewSchedulerServiceClient(c).Cancel(ctx, request, options...)
}

func timestampOf(instant time.Time) *timestamppb.Timestamp {
	if instant.IsZero() {
		return nil
	}
	return timestamppb.New(instant)
}
