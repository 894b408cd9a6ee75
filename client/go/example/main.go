// Arms a deadline three seconds ahead, then handles fires until interrupted, whatever happens to the sidecar.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"tocsin.invalid/tocsin"
	tocsinv1 "tocsin.invalid/tocsin/gen/tocsin/v1"
)

const (
	topic       = "example"
	callTimeout = 10 * time.Second
)

// A fire can come twice. A real worker stores the key in the same write as its work, as in a unique column.
var handledKeys = map[string]bool{}

func arm(conn *grpc.ClientConn) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	bundle := &tocsinv1.Bundle{Source: "scanner", Claims: []*tocsinv1.Claim{{Id: "licence", TtlSeconds: proto.Int32(3)}}}
	_, err := tocsinv1.NewSchedulerServiceClient(conn).Arm(ctx, &tocsinv1.ArmRequest{Topic: topic, Bundles: []*tocsinv1.Bundle{bundle}})
	if err == nil {
		fmt.Println("armed")
	}
	return err
}

func subscribe(conn *grpc.ClientConn, silence time.Duration) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// A live stream sends something every 15 s. Pings cannot tell: a proxy may be answering them.
	watchdog := time.AfterFunc(silence, cancel)
	defer watchdog.Stop()
	client := tocsinv1.NewFireServiceClient(conn)
	stream, err := client.Subscribe(ctx, &tocsinv1.SubscribeRequest{Topics: []string{topic}})
	if err != nil {
		return err
	}
	for live := false; ; live = true {
		message, err := stream.Recv()
		if err != nil {
			return err
		}
		watchdog.Stop()
		if !live {
			fmt.Println("subscribed")
		}
		if err := handle(client, message.GetFires()); err != nil {
			return err
		}
		watchdog.Reset(silence)
	}
}

func handle(client tocsinv1.FireServiceClient, fires []*tocsinv1.Fire) error {
	if len(fires) == 0 {
		return nil
	}
	var acks []*tocsinv1.Ack
	for _, fire := range fires {
		if !handledKeys[fire.GetIdempotencyKey()] {
			// The work goes here.
			fmt.Printf("fire %s: %s has expired\n", fire.GetId(), fire.GetDeadline().GetClaimId())
			handledKeys[fire.GetIdempotencyKey()] = true
		}
		acks = append(acks, &tocsinv1.Ack{FireId: fire.GetId(), Attempt: fire.GetAttempt()})
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	_, err := client.Ack(ctx, &tocsinv1.AckRequest{Acks: acks})
	if err == nil {
		fmt.Println("acknowledged", len(acks))
	}
	return err
}

func main() {
	silenceSeconds := flag.Int("silence", 40, "seconds after which a quiet stream counts as dead")
	flag.Parse()
	log.SetFlags(0)
	armed := false
	for {
		conn, err := tocsin.Dial("")
		if err != nil {
			log.Fatal(err)
		}
		if !armed {
			err = arm(conn)
			armed = err == nil
		}
		if armed {
			err = subscribe(conn, time.Duration(*silenceSeconds)*time.Second)
		}
		log.Println("reconnecting:", err)
		conn.Close()
		time.Sleep(time.Second)
	}
}
