package tocsin

// Acks go to the server in batches, two calls at a time. A lone one after a quiet spell goes at once. Any other waits a
// few milliseconds for company, unless so many wait that the server would run out of room to send fires. A call that
// fails is repeated until it succeeds, which is safe since Ack is idempotent. A batch that the server refuses is halved
// until the ack at fault is found, so that it holds up no other.

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

const (
	maxAckCalls   = 2
	maxBatchAcks  = 2000
	maxBatchBytes = 512 << 10
	ackPace       = 5 * time.Millisecond
)

// acker shares its pool's mutex.
type acker struct {
	// ctx ends when the worker gives up on what is unsent. The server then offers those fires again.
	ctx         context.Context
	pool        *pool
	fires       tocsinv1.FireServiceClient
	maxInFlight int

	unsent []*heldFire
	calls  int
	pacing bool
	// reconnected is closed, and replaced, to cut short the wait before the next try.
	reconnected chan struct{}
}

func (a *acker) isIdle() bool { return len(a.unsent) == 0 && a.calls == 0 }

func (a *acker) add(held *heldFire) {
	// Otherwise the quickest of the fires that came together would get a call, and a synced write, to itself.
	if len(a.unsent) == 0 && a.pool.running+a.pool.queued > 0 {
		a.pace()
	}
	a.unsent = append(a.unsent, held)
}

func (a *acker) pace() {
	if a.pacing {
		return
	}
	a.pacing = true
	time.AfterFunc(ackPace, func() {
		a.pool.lock()
		defer a.pool.unlock()
		a.pacing = false
	})
}

func (a *acker) isDue() bool {
	count := len(a.unsent)
	switch {
	case count == 0:
		return false
	case count >= min(maxBatchAcks, a.maxInFlight/2):
		return true
	case a.pool.queued > 0:
		// More are on their way, and a call costs the server as much as a hundred acks.
		return !a.pacing && a.calls == 0
	}
	return !a.pacing || count >= a.maxInFlight/4
}

// flush runs under the mutex.
func (a *acker) flush() {
	for a.calls < maxAckCalls && a.isDue() {
		a.pace()
		count := 0
		for bytes := 0; count < min(len(a.unsent), maxBatchAcks) && bytes < maxBatchBytes; count++ {
			bytes += a.unsent[count].outcome.resultBytes + len(a.unsent[count].outcome.failure)
		}
		batch := a.unsent[:count]
		a.unsent = a.unsent[count:]
		a.calls++
		go func() {
			a.send(batch)
			a.pool.lock()
			defer a.pool.unlock()
			a.calls--
		}()
	}
}

func (a *acker) retryNow() {
	a.pool.lock()
	defer a.pool.unlock()
	close(a.reconnected)
	a.reconnected = make(chan struct{})
}

func (a *acker) send(batch []*heldFire) {
	for failures := 0; a.ctx.Err() == nil; failures++ {
		request, reconnected := a.request(batch)
		_, err := a.fires.Ack(a.ctx, request)
		switch {
		case err == nil:
			a.pool.acked(batch)
			return
		case status.Code(err) == codes.InvalidArgument:
			a.resendRefused(batch, request.Acks[0], err)
			return
		case a.ctx.Err() == nil:
			a.pool.reporter.report(err)
			pause(a.ctx, retryDelay(failures), reconnected)
		}
	}
}

// request is made anew for each try, so that it answers the latest deliveries.
func (a *acker) request(batch []*heldFire) (*tocsinv1.AckRequest, <-chan struct{}) {
	acks, pointers := make([]tocsinv1.Ack, len(batch)), make([]*tocsinv1.Ack, len(batch))
	a.pool.lock()
	defer a.pool.unlock()
	for index, held := range batch {
		held.redelivered = false
		ack, o := &acks[index], held.outcome
		ack.FireId, ack.Attempt, ack.Result = held.id, held.message.Attempt, o.result
		ack.Failed, ack.Error, ack.Permanent = o.failure != "", o.failure, o.permanent
		if o.retryAfter != nil {
			ack.RetryAfter, ack.HandBacks = o.retryAfter, &held.message.HandBacks
		}
		pointers[index] = ack
	}
	return &tocsinv1.AckRequest{Acks: pointers}, a.reconnected
}

// resendRefused halves a batch down to the ack at fault, and sends that without its result.
func (a *acker) resendRefused(batch []*heldFire, first *tocsinv1.Ack, err error) {
	switch {
	case len(batch) > 1:
		a.send(batch[:len(batch)/2])
		a.send(batch[len(batch)/2:])
	case first.Result != nil:
		a.pool.reporter.resultNotKept(first.FireId, err)
		a.pool.lock()
		batch[0].outcome.result = nil
		a.pool.unlock()
		a.send(batch)
	default:
		a.pool.reporter.report(err)
		a.pool.acked(batch)
	}
}
