"""No work is lost or exposed, whatever happens while saving."""

import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image

import dipst_tf
from dipst_tf.core import atomic
from dipst_tf.core.runtime import read_cpu_flags

RESTORE = "restore painting.png mask.png --method tv"


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def make_results(*methods):
    return [dipst_tf.restore("painting.png", "mask.png", method=method) for method in methods]


def test_of_two_runs_to_one_output_one_is_refused(files):
    start, refused = threading.Barrier(2), []

    def save(result):
        start.wait()
        try:
            result.save("o.png", report=True)
        except dipst_tf.InputError as error:
            refused.append(str(error))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(save, make_results("tv", "patch")))
    assert len(refused) == 1 and "exists" in refused[0] and dipst_tf.redo("o.png.json").matches


@pytest.mark.parametrize("moves", range(1, 4))
def test_an_interrupted_forced_save_leaves_the_old_pair(moves, files, monkeypatch):
    old, new = make_results("tv", "patch")
    old.save("o.png")
    before, replace, count = read_directory(files), os.replace, itertools.count(1)

    def inject_failure(*paths):
        if next(count) == moves:
            raise KeyboardInterrupt
        replace(*paths)

    monkeypatch.setattr(os, "replace", inject_failure)
    with pytest.raises(KeyboardInterrupt):
        new.save("o.png", force=True)
    assert read_directory(files) == before


@pytest.mark.skipif(sys.platform == "win32", reason="no signals")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_an_ended_save_leaves_nothing_for_long(ending, files):
    script = (
        f"import os, signal, dipst_tf; os.fsync = lambda _: signal.raise_signal(signal.{ending});"
        "dipst_tf.restore('painting.png', 'mask.png', method='tv').save('o.png')"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -getattr(signal, ending)
    assert ending == "SIGKILL" or read_directory(files).keys() == {"painting.png", "mask.png"}
    make_results("tv")[0].save("o.png")
    assert read_directory(files).keys() == {"painting.png", "mask.png", "o.png", "o.png.json"}


def test_redo_notices_another_image_in_the_results_place(files, dipst):
    dipst(f"{RESTORE} -o o.png")
    Image.fromarray(np.array(Image.open("o.png"))).save("o.png")
    assert dipst("redo o.png.json")[0] == 0
    shutil.copy("painting.png", "o.png")
    status, verdict, _ = dipst("redo o.png.json")
    assert status == 1 and "o.png is not the image that was recorded" in verdict


def test_tv_dip_is_redone_in_the_precision_that_it_ran_in(files, dipst):
    if "avx512f" not in read_cpu_flags():
        pytest.skip("oneDNN has no bfloat16 here")
    dipst("restore painting.png mask.png -o o.png --method dip --set steps=2 --set precision=bfloat16")
    assert json.loads(Path("o.png.json").read_text())["precision"] == "bfloat16"
    assert dipst("redo o.png.json")[0] == 0


def test_an_absurd_record_is_one_line(files, dipst):
    Path("deep.json").write_text("[" * 3000 + "]" * 3000)
    assert "not a restoration record" in dipst("redo deep.json")[2]


def test_what_is_shared_holds_no_local_path(files, dipst):
    model = shutil.copytree(ROOT / "tests" / "stored" / "run_1", files / "private" / "run")
    assert dipst("restore painting.png mask.png -o o.png --report --model", model)[0] == 0
    assert "private" not in Path("o.png.html").read_text() and str(files) not in Path("o.png.json").read_text()
    assert dipst("redo o.png.json")[0] == 0


@pytest.fixture
def scans(files):
    Path("scans").mkdir()
    shutil.copy("painting.png", "scans/a.png")
    return "restore scans mask.png -o out --method tv"


def test_another_versions_result_is_replaced_only_by_force(scans, dipst):
    dipst(scans)
    record = json.loads(Path("out/a.png.json").read_text())
    record["versions"]["dipst-tf"] = "0.3.0"
    Path("out/a.png.json").write_text(json.dumps(record))
    before = read_directory(Path("out"))
    assert [dipst(scans)[0], dipst(scans, "--report")[0]] == [0, 1] and read_directory(Path("out")) == before
    assert "Wrote" in dipst(scans, "--force")[2] and "0.3.0" not in Path("out/a.png.json").read_text()


def test_a_directory_names_what_it_cannot_read_and_survives_any_failure(scans, dipst, monkeypatch):
    shutil.copy("painting.png", "scans/b.png")
    Path("scans/c.psd").write_text("8BPS")
    failures, hash_file = [ZeroDivisionError("of all things")], hashlib.file_digest

    def inject_failure(*arguments):
        if failures:
            raise failures.pop()
        return hash_file(*arguments)

    monkeypatch.setattr(hashlib, "file_digest", inject_failure)
    status, _, messages = dipst(scans)
    assert (
        status == 1
        and "c.psd" in messages
        and "a.png: ZeroDivisionError" in messages
        and Path("out/b.png").exists()
    )


def test_links_that_loop_are_followed_once_or_named(scans, dipst):
    Path("scans/again").symlink_to(".")
    Path("scans/up").symlink_to("..")
    assert dipst(scans)[2].count("Wrote") == 1
    Path("loop.png").symlink_to("loop.png")
    for line in (f"{RESTORE} -o loop.png", "restore scans mask.png -o loop.png"):
        status, _, message = dipst(line)
        assert (status, message.count("\n")) == (2, 1)


def test_the_work_of_pairing_grows_in_step_with_the_count(files, dipst, monkeypatch):
    normalise, calls = unicodedata.normalize, []
    monkeypatch.setattr(unicodedata, "normalize", lambda *text: calls.append(0) or normalise(*text))
    for directory in ("scans", "masks"):
        Path(directory).mkdir()
        for number in range(100):
            Path(directory, f"{number}.png").touch()
    assert dipst("restore scans masks -o out --method tv")[2].count("Failed") == 100
    assert 100 < len(calls) < 1000


@pytest.mark.parametrize("is_lease", [True, False])
def test_a_lock_from_a_dead_process_on_another_host_is_named_and_expires(is_lease, files, dipst, monkeypatch):
    for name, seconds in {"_LEASE_SECONDS": 0.3, "_LOCK_NOTICE_SECONDS": 0.1, "_LOCK_TIMEOUT_SECONDS": 1}.items():
        monkeypatch.setattr(atomic, name, seconds)
    with atomic.write_batch_atomically(Path("o.png"), lambda: None):
        (lock_path,) = Path().glob("*.lock")
        marker = re.sub("host=.*", "host=elsewhere", lock_path.read_text())
    lock_path.write_text(marker if is_lease else "123\nelsewhere\n")
    status, _, messages = dipst(f"{RESTORE} -o o.png")
    assert f"delete {lock_path}" in messages
    assert (status, Path("o.png").exists()) == ((0, True) if is_lease else (2, False))
