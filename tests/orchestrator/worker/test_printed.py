from io import StringIO

from orchestrator.worker.printed import MAX_CHARACTERS, Printed


def test_what_is_printed_is_passed_on_and_taken_once():
    printed, stream = Printed(), StringIO()
    print("loss", 3, file=printed.watching(stream), flush=True)
    assert (stream.getvalue(), printed.take(), printed.take()) == ("loss 3\n", "loss 3\n", "")


def test_of_a_flood_the_end_is_kept():
    printed = Printed()
    for number in range(10_000):
        print(f"{number:50}", file=printed.watching(StringIO()))
    text = printed.take()
    assert text.startswith("(Too much")
    assert text.endswith("9999\n")
    assert len(text) < MAX_CHARACTERS + 100
