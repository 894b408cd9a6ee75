package tocsin

// A fire arrives on the stream (stream.go), waits in the pool for a free slot (pool.go), and is given to the handler.
// What that returns is an outcome (handler.go), which the acker sends to the server (acker.go). Meanwhile the worker
// extends every fire that it holds, so that a handler may take longer than the ack timeout.

import (
	"cmp"
	"context"
	"log"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

const (
	maxHeld = 10_000
	// A drain waits this long for a stream that is being opened, since the server may have assigned it fires already.
	openingWait = time.Second
	// A drain waits this long for cancelled handlers to return, so that their outcomes are recorded.
	cancelledWait = time.Second
	// A drain waits this long for the server: to stop sending, and then to take the last acks.
	serverWait = 5 * time.Second
)

// WorkOptions tunes a worker. A zero field takes its default.
type WorkOptions struct {
	// Topics are those to take fires from. Default: all; but see [Client.WorkJobs].
	Topics []string
	// Concurrency is how many handlers run at once. Default: 10.
	Concurrency int
	// MaxInFlight is how many fires are held, running or queued. Default: ten times Concurrency, at most 10,000.
	MaxInFlight int
	// AckTimeout is how long the server waits for a sign of life before it takes a fire back. Default: 30 s.
	AckTimeout time.Duration
	// CloseTimeout is how long a drain lets handlers run before it cancels them. Default: 20 s. Negative: no time.
	CloseTimeout time.Duration
	// DryRuns says that the handler checks [JobRun.DryRun], and may be given dry runs.
	DryRuns bool
	// OnLive is called each time that a stream becomes live, before its first fire.
	OnLive func()
	// OnError hears of each failed connection, ack or extension, and of results that are not kept, as gRPC status
	// errors. Default: one line in the standard log for each kind and outage.
	// The calls to OnLive and OnError come one at a time, and hold the worker up until they return.
	OnError func(error)
}

func (o WorkOptions) withDefaults() (WorkOptions, error) {
	o.Concurrency = cmp.Or(o.Concurrency, 10)
	o.MaxInFlight = cmp.Or(o.MaxInFlight, min(10*o.Concurrency, maxHeld))
	o.AckTimeout = cmp.Or(o.AckTimeout, 30*time.Second)
	o.CloseTimeout = max(cmp.Or(o.CloseTimeout, 20*time.Second), 0)
	switch {
	case o.Concurrency < 1 || o.Concurrency > maxHeld:
		return o, invalid("Concurrency is %d: use 1 to 10,000", o.Concurrency)
	case o.MaxInFlight < 1 || o.MaxInFlight > maxHeld:
		return o, invalid("MaxInFlight is %d: use 1 to 10,000", o.MaxInFlight)
	case o.AckTimeout < time.Millisecond:
		return o, invalid("AckTimeout is %v: use 1 ms or more", o.AckTimeout)
	}
	return o, nil
}

type worker struct {
	client  *Client
	fires   tocsinv1.FireServiceClient
	options WorkOptions
	pool    *pool
	stream  atomic.Pointer[stream]
}

// Work runs the handler for each fire, through any outage, until ctx ends or the client is closed. Then it drains:
// it hands back the fires that it has not started, lets running handlers finish, acknowledges them and returns nil.
// It returns an error only if the worker is refused for good, as for an invalid option.
func (c *Client) Work(ctx context.Context, handler Handler, options WorkOptions) error {
	return c.work(ctx, handler, options, &reporter{onLive: options.OnLive, onError: options.OnError})
}

func (c *Client) work(ctx context.Context, handler Handler, options WorkOptions, reporter *reporter) error {
	options, err := options.withDefaults()
	if err != nil {
		return err
	}
	if handler == nil {
		return invalid("the handler is nil")
	}
	c.mutex.Lock()
	if c.closing.Err() != nil {
		c.mutex.Unlock()
		return status.Error(codes.FailedPrecondition, "the client is closed")
	}
	c.workers.Add(1)
	c.mutex.Unlock()
	defer c.workers.Done()
	defer reporter.stop()

	intake, endIntake := context.WithCancel(ctx)
	defer endIntake()
	defer context.AfterFunc(c.closing, endIntake)()
	w := &worker{client: c, fires: tocsinv1.NewFireServiceClient(c), options: options}
	w.pool = newPool(intake, handler, options.Concurrency, reporter)
	acks, endAcks := context.WithCancel(w.pool.base)
	defer endAcks()
	w.pool.acker = &acker{ctx: acks, pool: w.pool, fires: w.fires, maxInFlight: options.MaxInFlight, reconnected: make(chan struct{})}

	streams, endStreams := context.WithCancel(w.pool.base)
	defer endStreams()
	subscribed := make(chan struct{})
	go func() {
		defer close(subscribed)
		defer endIntake()
		err = w.subscribe(streams)
	}()
	<-intake.Done()
	w.drain(func() {
		endStreams()
		<-subscribed
	})
	return err
}

// drain keeps the stream open to the last, since the server takes back the fires of one that closes.
func (w *worker) drain(closeStream func()) {
	p := w.pool
	p.beginDrain()
	cancelAt := time.Now().Add(w.options.CloseTimeout)
	timer := time.AfterFunc(w.options.CloseTimeout, p.cancelHandlers)
	defer timer.Stop()

	if id, isLive := w.liveStream(); !isLive {
		closeStream()
	} else if assigned, err := w.stopDelivery(id); err == nil {
		// Only a server that has agreed to send no more is handed fires, or it would replace each with another.
		p.handBack()
		p.awaitArrival(time.Now().Add(serverWait), assigned.Fires)
	}
	p.await(cancelAt.Add(cancelledWait), func() bool { return p.running == 0 })

	giveUpAt := time.Now().Add(serverWait)
	p.await(giveUpAt, p.acker.isIdle)
	closeStream()
	p.handBack()
	p.await(giveUpAt, p.acker.isIdle)
}

func (w *worker) liveStream() (id string, isLive bool) {
	s := w.stream.Load()
	if s == nil {
		return "", false
	}
	select {
	case <-s.live:
	case <-s.over:
	case <-time.After(openingWait):
	}
	return s.id, isClosed(s.live) && !isClosed(s.over)
}

func (w *worker) stopDelivery(id string) (*tocsinv1.DrainResponse, error) {
	ctx, cancel := context.WithTimeout(w.pool.base, serverWait)
	defer cancel()
	return w.fires.Drain(ctx, &tocsinv1.DrainRequest{SubscriptionId: id})
}

// reporter calls a worker's hooks, one at a time and never after the worker has returned.
type reporter struct {
	onLive  func()
	onError func(error)
	mutex   sync.Mutex
	logged  map[codes.Code]bool
	stopped bool
}

func (r *reporter) report(err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer logPanic("OnError")
	code := status.Code(err)
	switch {
	case r.stopped:
	case r.onError != nil:
		r.onError(err)
	case !r.logged[code]:
		if r.logged == nil {
			r.logged = map[codes.Code]bool{}
		}
		// The router reports each of its findings only once.
		r.logged[code] = code != codes.Unimplemented && code != codes.FailedPrecondition
		log.Print("tocsin: ", status.Convert(err).Message())
	}
}

func (r *reporter) resultNotKept(id string, reason error) {
	r.report(status.Errorf(codes.DataLoss, "fire %s is acknowledged, but its result is not kept: %s", id, status.Convert(reason).Message()))
}

func (r *reporter) connected() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer logPanic("OnLive")
	clear(r.logged)
	if r.onLive != nil {
		r.onLive()
	}
}

func (r *reporter) stop() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.stopped = true
}

// logPanic keeps a hook's panic from ending the process, or from passing for that of a handler whose work is done.
func logPanic(hook string) {
	if reason := recover(); reason != nil {
		log.Printf("tocsin: %s: panic: %v\n%s", hook, reason, debug.Stack())
	}
}
