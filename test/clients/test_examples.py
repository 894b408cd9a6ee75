import signal

import pytest


def assert_fire_is_done(sidecar, running):
    sidecar.call("SchedulerService/Tick", now="2030-01-01T00:00:03Z")
    printed = running.expect("has expired")
    running.expect("acknowledged 1")
    [fire] = sidecar.call("FireService/ListFires")["fires"]
    assert printed == f"fire {fire['id']}: licence has expired\n"
    assert fire["state"] == "FIRE_STATE_DONE"


def test_outlives_a_sidecar_that_starts_late_and_is_killed(sidecar, example):
    running = example(sidecar.address)
    running.expect("reconnecting")
    sidecar.start()
    running.expect("subscribed")
    sidecar.process.kill()
    running.expect("reconnecting")
    sidecar.start()
    running.expect("subscribed")
    assert_fire_is_done(sidecar, running)


def test_leaves_a_silent_stream(sidecar, example):
    sidecar.start()
    running = example(sidecar.address, "--silence", "1")
    running.expect("subscribed")
    sidecar.process.child.send_signal(signal.SIGSTOP)
    assert "cancel" in running.expect("reconnecting").lower()
    sidecar.process.child.send_signal(signal.SIGCONT)
    running.expect("subscribed")
    assert_fire_is_done(sidecar, running)


def test_reaches_a_unix_socket(sidecar, example):
    sidecar.address = "unix:a b#%41?.sock"
    sidecar.start()
    example(sidecar.address).expect("subscribed")


@pytest.mark.parametrize("address", ["localhost", "localhost:65536", "ftp://localhost:1", "unix:"])
def test_explains_a_bad_address(example, address):
    running = example(address)
    assert address in running.expect("is not valid: use HOST:PORT")
    assert running.child.wait() == 1


def test_does_not_print_a_password(example):
    assert "secret" not in example("http://me:secret@localhost:1").expect("leave them out")
