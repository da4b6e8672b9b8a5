from io import StringIO

from orchestrator.tune.process import MAX_CHARACTERS, Tee


def test_what_is_printed_is_passed_on_and_taken_once():
    tee = Tee(stream := StringIO())
    print("loss", 3, file=tee, flush=True)
    assert (stream.getvalue(), tee.take(), tee.take()) == ("loss 3\n", "loss 3\n", "")


def test_of_a_flood_the_end_is_kept():
    tee = Tee(StringIO())
    for number in range(10_000):
        print(f"{number:50}", file=tee)
    text = tee.take()
    assert text.startswith("(Too much")
    assert text.endswith("9999\n")
    assert len(text) < MAX_CHARACTERS + 100
