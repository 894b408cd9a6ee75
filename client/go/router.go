package tocsin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

const (
	handBackStep    = 250 * time.Millisecond
	longestHandBack = 30 * time.Second
	maxReports      = 1000
)

// Route is the handler of a job, or of a topic's jobs.
type Route struct {
	Handler Handler
	// DryRuns says that the handler checks [JobRun.DryRun], and may be given dry runs.
	DryRuns bool
}

// Routes finds a job's handler by its id, or else by its topic.
type Routes struct {
	ByID, ByTopic map[string]Route
}

// WorkJobs is like [Client.Work], but passes each fire to its job's handler. A fire that has none is handed back with
// no attempt used, and OnError hears of that once for each job.
//
// The topics default to "jobs" if any route is by id, and those of ByTopic are added. Each route gives its own consent
// to dry runs, so the option DryRuns does not count.
func (c *Client) WorkJobs(ctx context.Context, routes Routes, options WorkOptions) error {
	routes = Routes{maps.Clone(routes.ByID), maps.Clone(routes.ByTopic)}
	if len(routes.ByID)+len(routes.ByTopic) == 0 {
		return invalid("the routes are empty: give at least one under ByID or ByTopic")
	}
	options.DryRuns = false
	for _, table := range []map[string]Route{routes.ByID, routes.ByTopic} {
		for name, route := range table {
			if route.Handler == nil {
				return invalid("the route %q has no Handler", name)
			}
			options.DryRuns = options.DryRuns || route.DryRuns
		}
	}
	topics := slices.Clone(options.Topics)
	if len(topics) == 0 && len(routes.ByID) > 0 {
		topics = []string{"jobs"}
	}
	options.Topics = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(topics, maps.Keys(routes.ByTopic)))))

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &router{routes: routes, reporter: &reporter{onError: options.OnError}, reported: map[string]bool{}}
	check := sync.OnceFunc(func() { go r.reportJobsElsewhere(ctx, c, options.Topics) })
	r.reporter.onLive = func() {
		check()
		if options.OnLive != nil {
			options.OnLive()
		}
	}
	return c.work(ctx, r.handle, options, r.reporter)
}

type router struct {
	routes   Routes
	reporter *reporter
	mutex    sync.Mutex
	reported map[string]bool
}

func (r *router) handle(ctx context.Context, fire *Fire) (any, error) {
	if job := fire.Job; job == nil {
		r.reportUnhandled(fmt.Sprintf("deadlines on topic %q", fire.Topic))
	} else {
		route, found := r.routes.ByID[job.ID]
		if !found {
			route, found = r.routes.ByTopic[fire.Topic]
		}
		if found && (!job.DryRun || route.DryRuns) {
			return route.Handler(ctx, fire)
		}
		// Whoever asked for a dry run is told that it went unanswered.
		if !job.DryRun {
			r.reportUnhandled(fmt.Sprintf("job %q on topic %q", job.ID, fire.Topic))
		}
	}
	// Random, or two workers that were each sent the other's fire could be sent them the same way for ever.
	return nil, RetryLater(jittered(min(handBackStep*time.Duration(fire.HandBacks+1), longestHandBack)))
}

func (r *router) reportUnhandled(subject string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !r.reported[subject] && len(r.reported) < maxReports {
		r.reported[subject] = true
		r.reporter.report(status.Errorf(codes.Unimplemented,
			"this process has no handler for %s, so it hands those fires back; add one, or give them a topic of their own", subject))
	}
}

// reportJobsElsewhere names each handler that would never run, with nothing else to say why.
func (r *router) reportJobsElsewhere(ctx context.Context, client *Client, topics []string) {
	for id := range r.routes.ByID {
		// A job may well be put after its worker starts.
		response, err := tocsinv1.NewJobServiceClient(client).GetJob(ctx, &tocsinv1.GetJobRequest{Id: id})
		if topic := response.GetJob().GetTopic(); err == nil && !slices.Contains(topics, topic) {
			r.reporter.report(status.Errorf(codes.FailedPrecondition,
				"job %q is on topic %q, so its handler will not run; add that to the worker's topics", id, topic))
		}
	}
}
