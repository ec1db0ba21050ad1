import os
import subprocess
import sys
import threading
import time

import polars as pl
import pytest
from threadpoolctl import threadpool_info

import relate_harmonize as rh
from relate_harmonize.support.display import Summary
from relate_harmonize.support.files import replacing
from relate_harmonize.support.progress import explain_wait, tracking
from relate_harmonize.support.threads import serial_blas, thread_map


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), rh.HarmonizeError)],
)
def test_a_write_cut_short_leaves_the_earlier_file_and_nothing_else(tmp_path, fault, raised):
    path = tmp_path / "result.csv"
    path.write_text("earlier")
    with pytest.raises(raised), replacing(path) as scratch:
        scratch.write_text("half")
        raise fault
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result.csv", "earlier")]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "result.csv"
    path.touch(0o600)
    with replacing(path) as scratch:
        scratch.write_text("later")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", 0o600)


def test_a_wait_is_explained_until_the_next_step():
    seen = []
    with tracking(lambda *report: seen.append(report), 2, "Imputing") as advance:
        explain_wait("compiling")
        advance()
    explain_wait("nobody listens")
    assert seen == [(0, 2, "Imputing"), (0, 2, "Imputing (compiling)"), (1, 2, "Imputing")]


def test_threads_keep_the_order_and_pass_errors_on():
    assert thread_map(abs, range(0, -50, -1), 3) == list(range(50))
    with pytest.raises(ZeroDivisionError):
        thread_map(lambda k: 1 / k, range(50), 3)


def test_names_and_values_stay_text_in_a_display():
    html = Summary("<a>", ["<b>"], {"<c>": pl.DataFrame({"<d>": ["<e>"]})}).html()
    assert all(f"&lt;{tag}&gt;" in html and f"<{tag}>" not in html for tag in "abcde")


def test_importing_loads_no_library_and_every_public_name_exists():
    code = "import sys, relate_harmonize; print({'numba', 'pandas', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
    assert all(callable(getattr(rh, name)) for name in rh.__all__)


def test_an_interrupt_stops_the_work_that_is_under_way():
    started, finished = threading.Event(), []

    def long_job(_):
        for _ in range(500):
            started.set()
            advance(0)
            time.sleep(0.01)
        finished.append(True)

    def work(k):
        if k:
            return thread_map(long_job, range(2), 2)
        started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), tracking(False, 2, "Drawing") as advance:
        thread_map(work, range(2), 2)
    assert not finished


def test_blas_stays_on_one_thread_until_the_last_caller_leaves():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    first_left, both_inside = threading.Event(), threading.Barrier(2)

    def call(number):
        with serial_blas():
            both_inside.wait(60)
            if number:
                first_left.wait(60)
            seen = counts()
        first_left.set()
        return seen

    with serial_blas():
        pass
    before = counts()
    assert thread_map(call, [0, 1], 2) == [{1}, {1}]
    assert counts() == before
