package tocsin

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

// Job is a job's definition. A zero field takes its default; [tocsinv1.Job] describes each.
type Job struct {
	ID          string
	Description string
	// Schedule is required. [Cron], [Every] and [Once] make the common kinds.
	Schedule *tocsinv1.Schedule
	// Topic is that of the fires. Default: "jobs".
	Topic string
	// Payload comes back on each fire, as [encoding/json] writes it. A whole number beyond 2^53 is refused.
	Payload           any
	CatchUp           tocsinv1.CatchUp
	Overlap           tocsinv1.Overlap
	Mode              tocsinv1.JobMode
	Jitter            time.Duration
	StartAt           time.Time
	EndAt             time.Time
	MaxRuns           int32
	MaxAttempts       int32
	Timeout           time.Duration
	FirstRetryDelay   time.Duration
	LongestRetryDelay time.Duration
	LateAfter         time.Duration
	DeleteAfterRun    bool
	StartPaused       bool
	RenamedFrom       string
	// ExpectedRevision, if set, is the revision that the job must be at (0: it must not exist).
	ExpectedRevision *int32
}

// Cron is a schedule by a cron expression, in an IANA time zone such as "Europe/Berlin". An empty zone means UTC.
func Cron(expression, timezone string) *tocsinv1.Schedule {
	return &tocsinv1.Schedule{Timezone: timezone, Kind: &tocsinv1.Schedule_Cron{Cron: &tocsinv1.CronSchedule{Expression: expression}}}
}

// Every is a schedule with a fixed interval.
func Every(interval time.Duration) *tocsinv1.Schedule {
	return &tocsinv1.Schedule{Kind: &tocsinv1.Schedule_Every{Every: &tocsinv1.EverySchedule{Interval: durationpb.New(interval)}}}
}

// Once is a schedule with one occurrence.
func Once(instant time.Time) *tocsinv1.Schedule {
	return &tocsinv1.Schedule{Kind: &tocsinv1.Schedule_At{At: &tocsinv1.AtSchedule{Time: timestamppb.New(instant)}}}
}

// PutJob creates a job or replaces its whole definition, and returns once that is on disk.
func (c *Client) PutJob(ctx context.Context, job Job, options ...grpc.CallOption) (*tocsinv1.PutJobResponse, error) {
	payload, _, err := encodePayload(job.Payload)
	if err != nil {
		return nil, invalid("job %q: %v", job.ID, err)
	}
	message := &tocsinv1.Job{
		Id:                job.ID,
		Description:       job.Description,
		Schedule:          job.Schedule,
		Topic:             job.Topic,
		Payload:           payload,
		CatchUp:           job.CatchUp,
		Overlap:           job.Overlap,
		Mode:              job.Mode,
		Jitter:            durationOf(job.Jitter),
		StartAt:           timestampOf(job.StartAt),
		EndAt:             timestampOf(job.EndAt),
		MaxRuns:           job.MaxRuns,
		Timeout:           durationOf(job.Timeout),
		FirstRetryDelay:   durationOf(job.FirstRetryDelay),
		LongestRetryDelay: durationOf(job.LongestRetryDelay),
		LateAfter:         durationOf(job.LateAfter),
		DeleteAfterRun:    job.DeleteAfterRun,
		StartPaused:       job.StartPaused,
		RenamedFrom:       job.RenamedFrom,
	}
	if job.MaxAttempts != 0 {
		message.MaxAttempts = &job.MaxAttempts
	}
	request := &tocsinv1.PutJobRequest{Job: message, ExpectedRevision: job.ExpectedRevision}
	return tocsinv1.NewJobServiceClient(c).PutJob(ctx, request, options...)
}

func durationOf(span time.Duration) *durationpb.Duration {
	if span == 0 {
		return nil
	}
	return durationpb.New(span)
}
