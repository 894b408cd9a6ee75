// Arms a deadline three seconds ahead, then handles fires until interrupted, through any restart of the sidecar.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"tocsin.invalid/tocsin"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := tocsin.NewClient("")
	check(err)
	defer client.Close()

	claims := []tocsin.Claim{{ID: "licence", Expires: tocsin.In(3 * time.Second)}}
	_, err = client.Arm(ctx, tocsin.Bundle{Source: "scanner", Topic: "example", Claims: claims})
	check(err)
	fmt.Println("armed")

	check(client.Work(ctx, func(ctx context.Context, fire *tocsin.Fire) (any, error) {
		// A fire can come twice. A real handler stores fire.IdempotencyKey in the same write as its work.
		fmt.Printf("fire %s: %s has expired\n", fire.ID, fire.Deadline.ClaimID)
		return nil, nil
	}, tocsin.WorkOptions{Topics: []string{"example"}, OnLive: func() { fmt.Println("subscribed") }}))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
