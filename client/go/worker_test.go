package tocsin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

// scripted is a server for what a real one cannot be made to do. test/clients runs the worker against a real one.
type scripted struct {
	tocsinv1.UnimplementedFireServiceServer
	ids     []string
	acks    chan *tocsinv1.Ack
	wasBusy atomic.Bool
}

func (s *scripted) Subscribe(_ *tocsinv1.SubscribeRequest, stream grpc.ServerStreamingServer[tocsinv1.SubscribeResponse]) error {
	rest := s.ids[1:]
	err := stream.Send(&tocsinv1.SubscribeResponse{
		Fires:   []*tocsinv1.Fire{{Id: s.ids[0], Attempt: 1}},
		Repeats: []*tocsinv1.Repeats{{Ids: rest, IdempotencyKeys: rest, Names: rest}},
	})
	<-stream.Context().Done()
	return err
}

func (s *scripted) Ack(_ context.Context, request *tocsinv1.AckRequest) (*tocsinv1.AckResponse, error) {
	if !s.wasBusy.Swap(true) {
		return nil, status.Error(codes.ResourceExhausted, "the server is busy")
	}
	if slices.ContainsFunc(request.Acks, func(ack *tocsinv1.Ack) bool { return ack.Result.GetStringValue() == "refused" }) {
		return nil, invalid("not this result")
	}
	for _, ack := range request.Acks {
		s.acks <- ack
	}
	return &tocsinv1.AckResponse{}, nil
}

func (*scripted) Drain(context.Context, *tocsinv1.DrainRequest) (*tocsinv1.DrainResponse, error) {
	return &tocsinv1.DrainResponse{}, nil
}

// serve sends these fires to a worker, and returns the acks that come back.
func serve(t *testing.T, ids ...string) (*Client, <-chan *tocsinv1.Ack) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, script := grpc.NewServer(), &scripted{ids: ids, acks: make(chan *tocsinv1.Ack, len(ids))}
	tocsinv1.RegisterFireServiceServer(server, script)
	go server.Serve(listener)
	t.Cleanup(server.Stop)
	client, err := NewClient(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client, script.acks
}

func summary(ack *tocsinv1.Ack) string {
	switch {
	case ack.RetryAfter != nil && ack.HandBacks != nil:
		return "later: " + ack.RetryAfter.AsDuration().String()
	case ack.Failed && ack.Permanent:
		return "permanent: " + ack.Error
	case ack.Failed:
		return "failed: " + ack.Error
	}
	return "done: " + string(decodeValue(ack.Result))
}

func TestOutcomes(t *testing.T) {
	cases := map[string]func() (any, error){
		"done: 42":          func() (any, error) { return 42, nil },
		"done: ":            func() (any, error) { return "refused", nil },
		"later: 1m0s":       func() (any, error) { return nil, fmt.Errorf("full: %w", RetryLater(time.Minute)) },
		"permanent: a: b":   func() (any, error) { return nil, fmt.Errorf("a: %w", Permanent(errors.New("b"))) },
		"failed: a\uFFFD":   func() (any, error) { return nil, errors.New("a\xff") },
		"failed: panic: oh": func() (any, error) { panic("oh") },

		"failed: *errors.errorString with no message": func() (any, error) { return nil, errors.New("") },
		"failed: the handler called runtime.Goexit":   func() (any, error) { runtime.Goexit(); return nil, nil },
	}
	client, acks := serve(t, slices.Collect(maps.Keys(cases))...)
	reports := make(chan error, 10)
	handler := func(_ context.Context, fire *Fire) (any, error) { return cases[fire.ID]() }
	go client.Work(t.Context(), handler, WorkOptions{Concurrency: 1, OnError: func(err error) { reports <- err }})
	for range cases {
		if ack := <-acks; summary(ack) != ack.FireId {
			t.Errorf("want %q, got %q", ack.FireId, summary(ack))
		}
	}
	if err := <-reports; status.Code(err) != codes.DataLoss || !strings.Contains(err.Error(), "not this result") {
		t.Errorf("got %v", err)
	}
}

type unwritable struct{}

func (unwritable) MarshalJSON() ([]byte, error) { panic("oh") }

func TestResultThatPanics(t *testing.T) {
	client, acks := serve(t, "only")
	reports := make(chan error, 10)
	handler := func(context.Context, *Fire) (any, error) { return unwritable{}, nil }
	go client.Work(t.Context(), handler, WorkOptions{OnError: func(err error) { reports <- err }})
	if got := summary(<-acks); got != "done: " {
		t.Fatalf("got %q", got)
	}
	if err := <-reports; status.Code(err) != codes.DataLoss {
		t.Errorf("got %v", err)
	}
}

func TestHooksThatPanic(t *testing.T) {
	client, acks := serve(t, "only")
	handler := func(context.Context, *Fire) (any, error) { return unwritable{}, nil }
	go client.Work(t.Context(), handler, WorkOptions{OnLive: func() { panic("live") }, OnError: func(error) { panic("error") }})
	if got := summary(<-acks); got != "done: " {
		t.Fatalf("got %q", got)
	}
}

func TestQueueOutlivesGoexit(t *testing.T) {
	client, acks := serve(t, "a", "b", "c")
	handler := func(context.Context, *Fire) (any, error) { runtime.Goexit(); return nil, nil }
	go client.Work(t.Context(), handler, WorkOptions{Concurrency: 1})
	for range 3 {
		if got := summary(<-acks); got != "failed: the handler called runtime.Goexit" {
			t.Errorf("got %q", got)
		}
	}
}

func TestDrain(t *testing.T) {
	for want, closeTimeout := range map[string]time.Duration{"done: ": time.Hour, "failed: the worker was closed": -1} {
		client, acks := serve(t, "running", "queued")
		ctx, stop := context.WithCancel(t.Context())
		err := client.Work(ctx, func(ctx context.Context, _ *Fire) (any, error) {
			stop()
			if ack := <-acks; ack.FireId != "queued" || summary(ack) != "later: 0s" {
				t.Errorf("got %v", ack)
			}
			if closeTimeout < 0 {
				<-ctx.Done()
			}
			return nil, ctx.Err()
		}, WorkOptions{Concurrency: 1, CloseTimeout: closeTimeout})
		if err != nil || len(acks) != 1 {
			t.Fatalf("got %d acks, %v", len(acks), err)
		}
		if got := summary(<-acks); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}
