import threading

from ownbench.tasks.verifier.ports import turn_at_fixed_ports


def test_a_second_sandbox_waits_for_its_turn_at_the_ports():
    order = []

    def second():
        with turn_at_fixed_ports():
            order.append("second")

    waiting = threading.Thread(target=second)
    with turn_at_fixed_ports():
        waiting.start()
        waiting.join(0.1)
        order.append("first")
    waiting.join()
    assert order == ["first", "second"]
