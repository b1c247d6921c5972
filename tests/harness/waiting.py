import time

# Only ever reached by a test that fails.
PATIENCE = 90


def until(condition, what=None, patience=PATIENCE):
    """Returns the condition's first true value. An AssertionError or OSError counts as not yet."""
    deadline = time.monotonic() + patience
    while True:
        started = time.monotonic()
        try:
            if last := condition():
                return last
        except (AssertionError, OSError) as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what or 'a condition'}; last: {last!r}")
        # A condition that runs kubectl would otherwise keep a core busy, which slows what it waits for.
        time.sleep(min(max(0.05, 2 * (time.monotonic() - started)), 0.5))


def until_equal(read, wanted):
    def check():
        got = read()
        assert got == wanted, f"got {got!r}"
        return True

    until(check, repr(wanted))
