// The Go worker of the conformance suite. ../README.md gives its protocol.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"tocsin.invalid/tocsin"
)

type object = map[string]any

var settings struct {
	Topics, ByID, ByTopic, DryRunRoutes []string
	Concurrency, MaxInFlight, Count     int
	AckTimeoutMs                        int64
	CloseTimeoutMs                      *int64
	DryRuns, Quiet                      bool
}

var (
	// The mutex guards standard output and the rest of these.
	mutex      sync.Mutex
	releases   = map[string]chan struct{}{}
	postponed  = map[string]bool{}
	keys       = map[string]bool{}
	started    int
	earliestMs int64
)

func emit(event string, fields object) {
	mutex.Lock()
	defer mutex.Unlock()
	write(event, fields)
}

func write(event string, fields object) {
	fields["event"] = event
	if err := json.NewEncoder(os.Stdout).Encode(fields); err != nil {
		log.Fatal(err)
	}
}

func milliseconds(count int64) time.Duration { return time.Duration(count) * time.Millisecond }

// optional turns an absent JSON value into nil.
func optional(value json.RawMessage) any {
	if value == nil {
		return nil
	}
	return value
}

func released(name string) chan struct{} {
	mutex.Lock()
	defer mutex.Unlock()
	if releases[name] == nil {
		releases[name] = make(chan struct{})
	}
	return releases[name]
}

func count(_ context.Context, fire *tocsin.Fire) (any, error) {
	mutex.Lock()
	defer mutex.Unlock()
	if started++; started == 1 {
		earliestMs = time.Now().UnixMilli()
	}
	keys[fire.IdempotencyKey] = true
	if started == settings.Count {
		write("counted", object{"distinct": len(keys), "earliestMs": earliestMs})
		started = 0
		clear(keys)
	}
	return nil, nil
}

func handler(route string) tocsin.Handler {
	if settings.Quiet {
		return count
	}
	return func(ctx context.Context, fire *tocsin.Fire) (any, error) {
		name, dryRun := "", false
		if fire.Job != nil {
			name, dryRun = fire.Job.ID, fire.Job.DryRun
		} else {
			name = fire.Deadline.ClaimID
		}
		emit("start", object{
			"name": name, "attempt": fire.Attempt, "key": fire.IdempotencyKey, "topic": fire.Topic,
			"payload": fire.Payload, "traceparent": fire.Traceparent, "dryRun": dryRun, "route": route,
		})
		return obey(ctx, fire, name)
	}
}

func obey(ctx context.Context, fire *tocsin.Fire, name string) (any, error) {
	var order struct {
		Do, Message string
		Value       json.RawMessage
		Until       int
		Ms          int64
		Deaf        bool
	}
	if json.Unmarshal(fire.Payload, &order) != nil || order.Until > 0 && fire.Attempt >= order.Until {
		return nil, nil
	}
	switch order.Do {
	case "return":
		return optional(order.Value), nil
	case "wait":
		if order.Deaf {
			ctx = context.WithoutCancel(ctx)
		}
		select {
		case <-released(name):
		case <-ctx.Done():
			emit("cancelled", object{"name": name})
			return nil, ctx.Err()
		}
	case "throw":
		return nil, errors.New(order.Message)
	case "panic":
		panic("as ordered")
	case "permanent":
		return optional(order.Value), tocsin.Permanent(errors.New(order.Message))
	case "later":
		mutex.Lock()
		defer mutex.Unlock()
		if !postponed[name] {
			postponed[name] = true
			return nil, tocsin.RetryLater(milliseconds(order.Ms))
		}
	case "crash":
		os.Exit(3)
	case "unkeepable":
		return make(chan int), nil
	}
	return nil, nil
}

type arguments struct {
	Source, ID, Topic, Traceparent, Cron string
	IDs                                  []string
	AtMs                                 *int64
	TTLSeconds, EveryMs, TimeoutMs       int64
	Payload                              json.RawMessage
}

type command struct {
	Release             *string
	Arm, Cancel, PutJob *arguments
}

func (c command) call(client *tocsin.Client) (object, error) {
	ctx := context.Background()
	if a := c.Arm; a != nil {
		claim := tocsin.Claim{ID: a.ID, Expires: tocsin.In(time.Duration(a.TTLSeconds) * time.Second), Payload: optional(a.Payload)}
		if a.AtMs != nil {
			claim.Expires = tocsin.At(time.UnixMilli(*a.AtMs))
		}
		bundle := tocsin.Bundle{Source: a.Source, Topic: a.Topic, Claims: []tocsin.Claim{claim}}
		response, err := client.Arm(tocsin.WithTraceparent(ctx, a.Traceparent), bundle)
		return object{"armedCount": response.GetArmedCount()}, err
	}
	if a := c.Cancel; a != nil {
		response, err := client.Cancel(ctx, tocsin.Cancellation{Source: a.Source, IDs: a.IDs, All: a.IDs == nil})
		return object{"cancelledCount": response.GetCancelledCount()}, err
	}
	if a := c.PutJob; a != nil {
		job := tocsin.Job{ID: a.ID, Topic: a.Topic, Schedule: tocsin.Cron(a.Cron, ""), Payload: optional(a.Payload), Timeout: milliseconds(a.TimeoutMs)}
		if a.Cron == "" {
			job.Schedule = tocsin.Every(milliseconds(a.EveryMs))
		}
		response, err := client.PutJob(tocsin.WithTraceparent(ctx, a.Traceparent), job)
		return object{"revision": response.GetJob().GetRevision()}, err
	}
	return nil, errors.New("unknown command")
}

func readCommands(client *tocsin.Client) {
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var c command
		if err := json.Unmarshal(lines.Bytes(), &c); err != nil {
			log.Fatal(err)
		}
		if c.Release != nil {
			release := released(*c.Release)
			select {
			case <-release:
			default:
				close(release)
			}
		} else if result, err := c.call(client); err != nil {
			emit("failed", object{"message": err.Error()})
		} else {
			emit("done", object{"result": result})
		}
	}
}

func routes(kind string, names []string) map[string]tocsin.Route {
	table := map[string]tocsin.Route{}
	for _, name := range names {
		table[name] = tocsin.Route{Handler: handler(kind + ":" + name), DryRuns: slices.Contains(settings.DryRunRoutes, name)}
	}
	return table
}

func work(ctx context.Context) error {
	client, err := tocsin.NewClient("")
	if err != nil {
		return err
	}
	defer client.Close()
	go readCommands(client)
	options := tocsin.WorkOptions{
		Topics:      settings.Topics,
		Concurrency: settings.Concurrency,
		MaxInFlight: settings.MaxInFlight,
		AckTimeout:  milliseconds(settings.AckTimeoutMs),
		DryRuns:     settings.DryRuns,
		OnLive:      sync.OnceFunc(func() { emit("ready", object{}) }),
		OnError:     func(err error) { emit("error", object{"message": err.Error()}) },
	}
	if settings.CloseTimeoutMs != nil {
		options.CloseTimeout = max(milliseconds(*settings.CloseTimeoutMs), time.Nanosecond)
	}
	if len(settings.ByID)+len(settings.ByTopic) == 0 {
		return client.Work(ctx, handler(""), options)
	}
	return client.WorkJobs(ctx, tocsin.Routes{ByID: routes("byId", settings.ByID), ByTopic: routes("byTopic", settings.ByTopic)}, options)
}

func main() {
	if len(os.Args) > 1 {
		if err := json.Unmarshal([]byte(os.Args[1]), &settings); err != nil {
			log.Fatal(err)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := work(ctx); err != nil {
		emit("refused", object{"message": err.Error()})
		os.Exit(1)
	}
	emit("closed", object{})
}
