package tocsin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

const (
	maxErrorLength = 4096
	maxDelay       = 366 * 24 * time.Hour
)

// Handler works on one fire. Its value is kept as the fire's result, as JSON, also with an error. An error, a panic or
// [runtime.Goexit] fails the attempt; see [Permanent] and [RetryLater] for the other outcomes.
//
// The context has the values of the worker's, but outlives it, so that a drain lets the handler finish. It is cancelled
// with [ErrFireLost], [ErrJobTimeout] or [ErrWorkerClosed] as its [context.Cause].
type Handler func(ctx context.Context, fire *Fire) (any, error)

// The causes with which a handler's context is cancelled.
var (
	ErrFireLost     = errors.New("the server took the fire back")
	ErrJobTimeout   = errors.New("the job's timeout passed")
	ErrWorkerClosed = errors.New("the worker was closed")
)

// Fire is one delivery of something that came due. It is the handler's own, to keep or change.
type Fire struct {
	// ID is the same on every attempt.
	ID string
	// IdempotencyKey names the occurrence, also after a restore or a failover. Deduplicate by it.
	IdempotencyKey string
	Topic          string
	// Attempt counts from 1.
	Attempt int
	// HandBacks is how often the fire was handed back, which uses no attempt.
	HandBacks int
	// ScheduledAt is when it was due; for a job, before jitter.
	ScheduledAt time.Time
	FiredAt     time.Time
	// Payload is that of the claim or the job, or nil.
	Payload json.RawMessage
	// Traceparent is the W3C trace context of the call that armed the deadline, or put or ran the job.
	Traceparent string
	// Exactly one of Deadline and Job is set.
	Deadline *Deadline
	Job      *JobRun
}

// Deadline is the claim that expired.
type Deadline struct {
	Source, RunID, ClaimID string
	// FromManifest says that it was read from a Flow evidence manifest.
	FromManifest bool
}

// JobRun is the job behind a fire, as it stood when the fire was made.
type JobRun struct {
	ID       string
	Revision int
	// MissedCount is how many earlier occurrences this run stands for too.
	MissedCount int64
	Mode        tocsinv1.JobMode
	Cause       tocsinv1.FireCause
	BatchID     string
	// DryRun asks the handler to report what it would do, and do nothing. Only one that consents is given these.
	DryRun bool
}

// PermanentError fails the fire with no further attempt. It may be wrapped.
type PermanentError struct{ Err error }

// Permanent returns a [*PermanentError].
func Permanent(err error) error { return &PermanentError{Err: err} }

func (e *PermanentError) Unwrap() error { return e.Err }

func (e *PermanentError) Error() string {
	if e.Err == nil {
		return "permanent error"
	}
	return e.Err.Error()
}

// RetryLaterError has the fire offered again after the delay, with no attempt used. It may be wrapped.
type RetryLaterError struct{ Delay time.Duration }

// RetryLater returns a [*RetryLaterError].
func RetryLater(delay time.Duration) error { return &RetryLaterError{Delay: delay} }

func (e *RetryLaterError) Error() string { return fmt.Sprintf("retry in %v", e.Delay) }

// delivery is one attempt at one fire. The fires of a burst share a message, which nothing changes.
type delivery struct {
	message       *tocsinv1.Fire
	id, key, name string
}

func (d delivery) fire() *Fire {
	message := d.message
	fire := &Fire{
		ID:             d.id,
		IdempotencyKey: d.key,
		Topic:          message.Topic,
		Attempt:        int(message.Attempt),
		HandBacks:      int(message.HandBacks),
		ScheduledAt:    message.ScheduledAt.AsTime(),
		FiredAt:        message.FiredAt.AsTime(),
		Traceparent:    message.Traceparent,
	}
	if job := message.GetJob(); job != nil {
		fire.Payload = decodeValue(job.Payload)
		fire.Job = &JobRun{d.name, int(job.Revision), job.MissedCount, job.Mode, job.Cause, job.BatchId, job.DryRun}
	} else {
		deadline := message.GetDeadline()
		fire.Payload = decodeValue(deadline.GetPayload())
		fire.Deadline = &Deadline{deadline.GetSource(), deadline.GetRunId(), d.name, deadline.GetFromManifest()}
	}
	return fire
}

// outcome is what an ack says about its fire. The zero value is a success.
type outcome struct {
	// failure is not empty if the attempt failed.
	failure     string
	permanent   bool
	retryAfter  *durationpb.Duration
	result      *structpb.Value
	resultBytes int
}

func (o outcome) succeeded() bool { return o.failure == "" && o.retryAfter == nil }

func handedBack(delay time.Duration) outcome {
	return outcome{retryAfter: durationpb.New(max(delay, 0))}
}

// failed mends text that protobuf would refuse to send.
func failed(text string) outcome {
	return outcome{failure: fmt.Sprintf("%.*s", maxErrorLength, strings.ToValidUTF8(text, "\uFFFD"))}
}

// outcomeOf reads what a handler returned. Its error says why the value is left out.
func outcomeOf(ctx context.Context, value any, err error) (outcome, error) {
	var o outcome
	if err != nil {
		var later *RetryLaterError
		var permanent *PermanentError
		isPermanent := errors.As(err, &permanent)
		if !isPermanent && errors.As(err, &later) {
			if later.Delay > maxDelay {
				return failed(fmt.Sprintf("RetryLater: %v is over the limit of 366 days", later.Delay)), nil
			}
			return handedBack(later.Delay), nil
		}
		text := err.Error()
		if text == "" {
			text = fmt.Sprintf("%T with no message", err)
		} else if err == ctx.Err() {
			// The context's own error does not say why.
			text = context.Cause(ctx).Error()
		}
		o = failed(text)
		o.permanent = isPermanent
	}
	result, text, err := encodeResult(value)
	// A nil pointer or map beside an error is no result either.
	if string(text) != "null" {
		o.result, o.resultBytes = result, len(text)
	}
	return o, err
}
