"""Arms a deadline three seconds ahead, then handles fires until interrupted, whatever happens to the sidecar."""

from datetime import timedelta

import tocsin


def handle(fire: tocsin.Fire) -> None:
    # A fire can come twice. A real worker stores fire.idempotency_key in the same write as its work.
    if fire.deadline:
        print(f"fire {fire.id}: {fire.deadline.claim_id} has expired", flush=True)


with tocsin.Client() as client:
    subscription = client.subscribe(handle, topics=["example"])
    subscription.wait_ready()
    client.arm("scanner", [tocsin.Claim("licence", ttl=timedelta(seconds=3))], topic="example")
    print("subscribed and armed", flush=True)
    subscription.wait()
