package tocsin

// A worker's Subscribe stream begins with an empty message, and repeats it every 15 quiet seconds. So it is live from
// its first message, and one that stays silent for much longer has lost its connection, even if no error says so.
// Whenever a stream ends, the next is opened after a wait that doubles with each failure in a row.

import (
	"context"
	"crypto/rand"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

const (
	silenceLimit = 40 * time.Second
	// Silence is counted in checks, not read off a clock, so a process that was suspended does not blame the server.
	checksPerSilence = 4
	// This leaves room for one extension to fail.
	extensionsPerTimeout = 3
	// A call that hangs, as on a frozen replica, is given up in time for the next, but no sooner than this.
	leastExtendWait = 2 * time.Second
)

var errSilent = status.Errorf(codes.Unavailable, "Tocsin has been silent for %.0f s", silenceLimit.Seconds())

// stream is one try at subscribing.
type stream struct {
	id string
	// live is closed at its first message, and over at its end.
	live, over chan struct{}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// subscribe opens one stream after another until the intake ends. The last stays open until ctx does.
// It returns an error if the server refuses the worker for good.
func (w *worker) subscribe(ctx context.Context) error {
	intake := w.pool.intake
	for failures := 0; ; failures++ {
		s := &stream{id: rand.Text(), live: make(chan struct{}), over: make(chan struct{})}
		// Stored first, so that the drain knows of every stream that is opened.
		w.stream.Store(s)
		if intake.Err() != nil {
			close(s.over)
			return nil
		}
		openedAt := time.Now()
		err := w.read(ctx, s)
		close(s.over)
		if intake.Err() != nil {
			return nil
		}
		wasLive := isClosed(s.live)
		if code := status.Code(err); code == codes.FailedPrecondition || code == codes.InvalidArgument && !wasLive {
			return err
		}
		w.pool.streamEnded()
		w.pool.reporter.report(err)
		// Only a stream that lasted resets the wait, so a server that accepts streams just to end them is not hammered.
		if wasLive && time.Since(openedAt) > 10*firstRetry {
			failures = 0
		}
		wait, cancel := context.WithTimeout(intake, retryDelay(failures))
		if conn := w.client.conn.Load(); conn.GetState() == connectivity.TransientFailure {
			// The connection has a backoff of its own, to which this one must not add.
			conn.WaitForStateChange(wait, connectivity.TransientFailure)
		} else {
			<-wait.Done()
		}
		cancel()
	}
}

// read reads one stream to its end, and returns why it ended.
func (w *worker) read(ctx context.Context, s *stream) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var quietChecks atomic.Int32
	go every(ctx, silenceLimit/checksPerSilence, func() {
		if quietChecks.Add(1) > checksPerSilence {
			cancel(errSilent)
		}
	})
	conn := w.client.conn.Load()
	call, err := tocsinv1.NewFireServiceClient(conn).Subscribe(ctx, &tocsinv1.SubscribeRequest{
		Topics:         w.options.Topics,
		MaxInFlight:    proto.Int32(int32(w.options.MaxInFlight)),
		Concurrency:    proto.Int32(int32(min(w.options.Concurrency, w.options.MaxInFlight))),
		AckTimeout:     durationpb.New(w.options.AckTimeout),
		DryRuns:        w.options.DryRuns,
		SubscriptionId: s.id,
		Repeats:        true,
	})
	for err == nil {
		var message *tocsinv1.SubscribeResponse
		if message, err = call.Recv(); err != nil {
			break
		}
		quietChecks.Store(0)
		if !isClosed(s.live) {
			close(s.live)
			go every(ctx, w.options.AckTimeout/extensionsPerTimeout, func() { w.extend(ctx) })
			w.pool.acker.retryNow()
			w.pool.reporter.connected()
		}
		w.pool.receive(deliveriesIn(message))
	}
	switch {
	case context.Cause(ctx) == errSilent:
		w.client.replace(conn)
		return errSilent
	case err == io.EOF:
		return status.Error(codes.Unavailable, "Tocsin ended the stream")
	}
	return err
}

// extend asks for more time for all that is held, and learns which fires the server has taken back.
func (w *worker) extend(ctx context.Context) {
	for batch := range slices.Chunk(w.pool.extensible(), maxHeld) {
		request := &tocsinv1.ExtendRequest{}
		byID := make(map[string]delivery, len(batch))
		for _, d := range batch {
			request.Fires = append(request.Fires, &tocsinv1.HeldFire{FireId: d.id, Attempt: d.message.Attempt})
			byID[d.id] = d
		}
		callCtx, cancel := context.WithTimeout(ctx, max(w.options.AckTimeout/extensionsPerTimeout/2, leastExtendWait))
		response, err := w.fires.Extend(callCtx, request)
		cancel()
		if err != nil {
			if ctx.Err() == nil {
				w.pool.reporter.report(err)
			}
			return
		}
		for _, id := range response.LostFireIds {
			w.pool.lose(byID[id])
		}
	}
}

// deliveriesIn lists a message's fires in their order, the repeated ones too.
func deliveriesIn(message *tocsinv1.SubscribeResponse) []delivery {
	all := make([]delivery, 0, len(message.Fires))
	repeats := message.Repeats
	for index, fire := range message.Fires {
		name := fire.GetDeadline().GetClaimId()
		if job := fire.GetJob(); job != nil {
			name = job.Id
		}
		all = append(all, delivery{fire, fire.Id, fire.IdempotencyKey, name})
		for ; len(repeats) > 0 && int(repeats[0].After) == index; repeats = repeats[1:] {
			for at, id := range repeats[0].Ids {
				all = append(all, delivery{fire, id, repeats[0].IdempotencyKeys[at], repeats[0].Names[at]})
			}
		}
	}
	return all
}

func every(ctx context.Context, interval time.Duration, action func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			action()
		}
	}
}
