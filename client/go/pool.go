package tocsin

// The fires that a worker holds. Each is queued, then runs in one of Concurrency slots, then waits for its ack to be
// recorded, and only then is forgotten. A fire that is delivered again at any of these stages joins the entry that is
// here, so it never runs twice at once.
//
// A handler keeps its slot until it returns, even if the server has taken its fire back. Such a run is an orphan, and
// the server takes its slot for a free one. A fire on its last attempt is sent only into a free slot, since a crash
// would fail it in the queue. The worker cannot tell which fires those are, so it hands back any that was sent into an
// orphan's slot.
//
// One mutex guards the pool and its acks. No code of the user's runs under it.

import (
	"context"
	"fmt"
	"log"
	"runtime/debug"
	"sync"
	"time"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

type stage int

const (
	queued stage = iota
	running
	acking
	dropped
)

// heldFire is a fire from its arrival until the server has recorded its ack.
type heldFire struct {
	// The latest delivery.
	delivery
	stage   stage
	outcome outcome
	// redelivered says that it came again, too late for the run or ack under way to answer for that delivery.
	redelivered bool
	orphan      bool
	// These are set while it runs.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

type topicQueue struct {
	topic string
	fires []*heldFire
}

type pool struct {
	handler     Handler
	concurrency int
	reporter    *reporter
	// No handler starts once intake has ended. The handlers' contexts come from base, which never ends.
	intake, base context.Context
	// changed wakes the drain.
	changed chan struct{}

	mutex  sync.Mutex
	acker  *acker
	held   map[string]*heldFire
	queues map[string]*topicQueue
	// Topics take turns, so that a fire does not wait for another topic's backlog.
	turns                    []*topicQueue
	queued, running, orphans int
	// seen has, once draining, the attempt of each fire that has been here since.
	seen        map[string]int32
	handingBack bool
}

func newPool(ctx context.Context, handler Handler, concurrency int, reporter *reporter) *pool {
	return &pool{
		handler:     handler,
		concurrency: concurrency,
		reporter:    reporter,
		intake:      ctx,
		base:        context.WithoutCancel(ctx),
		changed:     make(chan struct{}, 1),
		held:        map[string]*heldFire{},
		queues:      map[string]*topicQueue{},
	}
}

func (p *pool) lock() { p.mutex.Lock() }

// unlock first starts the handlers and acks that the change allows.
func (p *pool) unlock() {
	for next := p.startNext(); next.held != nil; next = p.startNext() {
		go p.work(next)
	}
	p.acker.flush()
	if p.seen != nil {
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}
	p.mutex.Unlock()
}

func (p *pool) receive(deliveries []delivery) {
	p.lock()
	defer p.unlock()
	declined := 0
	for _, d := range deliveries {
		if p.seen != nil {
			p.seen[d.id] = d.message.Attempt
		}
		if held := p.held[d.id]; held != nil {
			held.delivery = d
			held.redelivered = held.stage == acking || held.stage == running && held.ctx.Err() != nil
			p.setOrphan(held, false)
			continue
		}
		held := &heldFire{delivery: d}
		p.held[d.id] = held
		if p.wasSentIntoOrphanSlot(d, declined) {
			declined++
			// With no delay the server would send it straight back.
			p.acknowledge(held, handedBack(retryDelay(int(d.message.HandBacks))))
		} else {
			p.enqueue(held)
		}
	}
}

// wasSentIntoOrphanSlot says that the fire cannot start, although the server may have counted on that. The server's
// count leaves out the orphans, and includes the fires just before this one that were declined.
func (p *pool) wasSentIntoOrphanSlot(d delivery, declined int) bool {
	ahead := p.running + p.queued
	if ahead < p.concurrency || ahead-p.orphans+declined >= p.concurrency {
		return false
	}
	// A dry run has no attempt to lose, and is not offered again. A draining worker hands back with no delay.
	return p.intake.Err() == nil && !d.message.GetJob().GetDryRun()
}

// extensible leaves out a handler that ignores its job's timeout, so that the server takes its fire back.
func (p *pool) extensible() []delivery {
	p.lock()
	defer p.unlock()
	deliveries := make([]delivery, 0, len(p.held))
	for _, held := range p.held {
		if held.stage == running {
			if deadline, hasTimeout := held.ctx.Deadline(); hasTimeout && time.Now().After(deadline) {
				continue
			}
		}
		deliveries = append(deliveries, held.delivery)
	}
	return deliveries
}

// lose hears that the server has taken this delivery back.
func (p *pool) lose(d delivery) {
	p.lock()
	defer p.unlock()
	if held := p.held[d.id]; held != nil && held.message == d.message {
		p.release(held)
		if held.stage == running {
			held.cancel(ErrFireLost)
		}
	}
}

// streamEnded hears that the server offers all of the fires to others. Running handlers may yet get theirs back.
func (p *pool) streamEnded() {
	p.lock()
	defer p.unlock()
	clear(p.queues)
	p.turns = nil
	for _, held := range p.held {
		p.release(held)
	}
}

func (p *pool) release(held *heldFire) {
	held.redelivered = false
	switch held.stage {
	case queued:
		// It stays in its queue until its turn, and is then passed over.
		held.stage = dropped
		p.queued--
		delete(p.held, held.id)
	case running:
		p.setOrphan(held, true)
	}
}

func (p *pool) setOrphan(held *heldFire, orphan bool) {
	if orphan && !held.orphan {
		p.orphans++
	} else if !orphan && held.orphan {
		p.orphans--
	}
	held.orphan = orphan
}

func (p *pool) beginDrain() {
	p.lock()
	defer p.unlock()
	p.seen = map[string]int32{}
	for id, held := range p.held {
		p.seen[id] = held.message.Attempt
	}
}

// await waits, during a drain, until done or the time. It calls done under the mutex.
func (p *pool) await(until time.Time, done func() bool) {
	for time.Now().Before(until) {
		p.mutex.Lock()
		isDone := done()
		p.mutex.Unlock()
		if isDone {
			return
		}
		pause(p.base, time.Until(until), p.changed)
	}
}

// awaitArrival waits until all of these deliveries have been here.
func (p *pool) awaitArrival(until time.Time, assigned []*tocsinv1.HeldFire) {
	p.await(until, func() bool {
		for len(assigned) > 0 && p.seen[assigned[0].FireId] == assigned[0].Attempt {
			assigned = assigned[1:]
		}
		return len(assigned) == 0
	})
}

func (p *pool) cancelHandlers() {
	p.lock()
	defer p.unlock()
	for _, held := range p.held {
		if held.stage == running {
			held.cancel(ErrWorkerClosed)
		}
	}
}

// handBack hands back the fires that have not started, and each that arrives afterwards.
func (p *pool) handBack() {
	p.lock()
	defer p.unlock()
	p.handingBack = true
	for p.queued > 0 {
		p.acknowledge(p.dequeue(), handedBack(0))
	}
}

func (p *pool) enqueue(held *heldFire) {
	if p.handingBack {
		p.acknowledge(held, handedBack(0))
		return
	}
	held.stage, held.redelivered = queued, false
	queue := p.queues[held.message.Topic]
	if queue == nil {
		queue = &topicQueue{topic: held.message.Topic}
		p.queues[queue.topic] = queue
		p.turns = append(p.turns, queue)
	}
	queue.fires = append(queue.fires, held)
	p.queued++
}

// dequeue needs a fire to be queued.
func (p *pool) dequeue() *heldFire {
	for {
		queue := p.turns[0]
		held := queue.fires[0]
		queue.fires = queue.fires[1:]
		if len(queue.fires) == 0 {
			delete(p.queues, queue.topic)
			p.turns = p.turns[1:]
		} else if len(p.turns) > 1 && held.stage == queued {
			p.turns = append(p.turns[1:], queue)
		}
		if held.stage == queued {
			p.queued--
			return held
		}
	}
}

// run is one call of the handler. The zero value is none.
type run struct {
	held *heldFire
	// The rest are copies, which may be read outside the mutex.
	delivery    delivery
	ctx         context.Context
	stopTimeout func()
}

// startNext gives a free slot to the next queued fire, if there are both.
func (p *pool) startNext() run {
	if p.running >= p.concurrency || p.queued == 0 || p.intake.Err() != nil {
		return run{}
	}
	held := p.dequeue()
	held.stage = running
	held.ctx, held.cancel = context.WithCancelCause(p.base)
	stopTimeout := func() {}
	if timeout := held.message.GetJob().GetTimeout(); timeout != nil {
		held.ctx, stopTimeout = context.WithTimeoutCause(held.ctx, timeout.AsDuration(), ErrJobTimeout)
	}
	p.running++
	return run{held, held.delivery, held.ctx, stopTimeout}
}

// work fills one slot for as long as fires are queued. In a burst, a goroutine for each would cost more than the fire.
func (p *pool) work(current run) {
	defer func() {
		if current.held == nil {
			return
		}
		if next := p.finish(current, failed("the handler called runtime.Goexit")); next.held != nil {
			go p.work(next)
		}
	}()
	for current.held != nil {
		current = p.finish(current, p.call(current))
	}
}

func (p *pool) call(r run) (result outcome) {
	defer func() {
		if reason := recover(); reason != nil {
			result = failed(fmt.Sprintf("panic: %v", reason))
			log.Printf("tocsin: fire %s: %s\n%s", r.delivery.id, result.failure, debug.Stack())
		}
	}()
	value, err := p.handler(r.ctx, r.delivery.fire())
	if result, err = outcomeOf(r.ctx, value, err); err != nil {
		p.reporter.resultNotKept(r.delivery.id, err)
	}
	return result
}

// finish returns the run that takes over the slot, if any.
func (p *pool) finish(r run, result outcome) run {
	r.stopTimeout()
	p.lock()
	defer p.unlock()
	held := r.held
	held.cancel(nil)
	held.ctx, held.cancel = nil, nil
	p.running--
	p.setOrphan(held, false)
	// A run that was told to stop does not speak for a delivery that came afterwards.
	if held.redelivered && !result.succeeded() {
		p.enqueue(held)
	} else {
		p.acknowledge(held, result)
	}
	return p.startNext()
}

func (p *pool) acknowledge(held *heldFire, result outcome) {
	held.stage, held.outcome = acking, result
	p.acker.add(held)
}

func (p *pool) acked(batch []*heldFire) {
	p.lock()
	defer p.unlock()
	for _, held := range batch {
		if held.redelivered && !held.outcome.succeeded() {
			p.enqueue(held)
		} else {
			delete(p.held, held.id)
		}
	}
}
