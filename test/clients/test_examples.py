import pytest

from harness import Topic


def test_runs_its_deadline_and_stops_on_sigterm(own_topic, example):
    sidecar = own_topic.sidecar
    sidecar.start()
    running = example(sidecar.address)
    running.expect("licence has expired")
    assert Topic(sidecar, "example").finish("licence")["attempt"] == 1
    running.child.terminate()
    assert running.exit_code() == 0


@pytest.mark.parametrize("address", ["localhost", "localhost:65536", "ftp://localhost:1", "unix:"])
def test_explains_a_bad_address(example, address):
    complaint = example(address).last_words()
    assert address in complaint
    assert "is not valid: use HOST:PORT" in complaint


def test_does_not_print_a_password(example):
    running = example("http://me:secret@localhost:1")
    assert "leave them out" in running.last_words()
    assert "me:secret" not in "".join(running.lines)
