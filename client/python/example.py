"""Arms a deadline three seconds ahead, then handles fires until interrupted, whatever happens to the sidecar."""

import argparse
import contextlib
import sys
import threading
import time

import grpc

import tocsin
from tocsin.v1.fire_service_pb2 import Ack, AckRequest, SubscribeRequest
from tocsin.v1.fire_service_pb2_grpc import FireServiceStub
from tocsin.v1.scheduler_service_pb2 import ArmRequest, Bundle, Claim
from tocsin.v1.scheduler_service_pb2_grpc import SchedulerServiceStub

TOPIC = "example"
CALL_TIMEOUT_SECONDS = 10

# A fire can come twice. A real worker stores the key in the same write as its work, as in a unique column.
handled_keys: set[str] = set()


def arm(channel: grpc.Channel) -> None:
    bundle = Bundle(source="scanner", claims=[Claim(id="licence", ttl_seconds=3)])
    SchedulerServiceStub(channel).Arm(ArmRequest(topic=TOPIC, bundles=[bundle]), timeout=CALL_TIMEOUT_SECONDS)
    print("armed", flush=True)


def subscribe(channel: grpc.Channel, silence_seconds: float) -> None:
    fires = FireServiceStub(channel)
    stream = fires.Subscribe(SubscribeRequest(topics=[TOPIC]))
    live = False
    while True:
        # A live stream sends something every 15 s. Pings cannot tell: a proxy may be answering them.
        watchdog = threading.Timer(silence_seconds, stream.cancel)
        watchdog.start()
        try:
            message = next(stream, None)
        finally:
            watchdog.cancel()
        if message is None:
            return
        if not live:
            live = True
            print("subscribed", flush=True)
        for fire in message.fires:
            if fire.idempotency_key in handled_keys:
                continue
            # The work goes here.
            print(f"fire {fire.id}: {fire.deadline.claim_id} has expired", flush=True)
            handled_keys.add(fire.idempotency_key)
        if acks := [Ack(fire_id=fire.id, attempt=fire.attempt) for fire in message.fires]:
            fires.Ack(AckRequest(acks=acks), timeout=CALL_TIMEOUT_SECONDS)
            print(f"acknowledged {len(acks)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--silence", type=float, default=40, help="seconds after which a quiet stream counts as dead")
    silence_seconds = parser.parse_args().silence
    armed = False
    while True:
        try:
            channel = tocsin.connect()
        except ValueError as error:
            sys.exit(str(error))
        # Closing the channel ends the stream, so the sidecar offers its unacknowledged fires again at once.
        with channel:
            try:
                if not armed:
                    arm(channel)
                    armed = True
                subscribe(channel, silence_seconds)
            except grpc.RpcError as error:
                print(f"reconnecting: {error.details()}", file=sys.stderr)
        time.sleep(1)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
