import os
import subprocess
import sys
from pathlib import Path

import pytest

RESTORE = "restore painting.png mask.png"


def test_restore_says_which_tone_it_took_and_replaces_only_by_force(files, dipst):
    status, _, messages = dipst(f"{RESTORE} --method tv -o new/[red].png")
    assert status == 0
    assert "Taking white" in messages
    assert "Wrote new/[red].png" in messages
    before = Path("new/[red].png").read_bytes()
    assert dipst(f"{RESTORE} --method patch -o new/[red].png")[0] == 2
    assert Path("new/[red].png").read_bytes() == before
    assert dipst(f"{RESTORE} --method patch -o new/[red].png --force")[0] == 0
    assert Path("new/[red].png").read_bytes() != before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{RESTORE} -o painting.png --force", "never overwritten"),
        (f"{RESTORE} -o out.jpg", "exact value of every intact pixel"),
        (f"{RESTORE} -o mask.png/out.png", "Cannot write"),
        (f"{RESTORE} -o out.png --holes grey", "white or black"),
        (f"{RESTORE} -o out.png --method tv --style mask.png", "no style term"),
        (f"{RESTORE} -o out.png --method dip --holes white --set max_megapixels=0.001", "over its limit of 0.001"),
        (f"{RESTORE} -o out.png --sed 3", "--seed"),
        (RESTORE, "--output"),
        ("restore absent.png mask.png -o out.png", "absent.png"),
        ("styles painting.png", "at least 2"),
        ("evaluate .", "paintings/ and masks/"),
        ("evaluate . --set contxt=1", "Did you mean 'context'"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(line, message, files, dipst):
    status, _, messages = dipst(line)
    assert (status, messages.count("\n")) == (2, 1)
    assert message in messages
    assert sorted(path.name for path in files.iterdir()) == ["mask.png", "painting.png"]


def test_a_diverged_run_saves_nothing(files, dipst):
    assert dipst(f"{RESTORE} -o out.png --set thin_depth=0 --set tv_weight=1e38")[0] == 1
    assert not Path("out.png").exists()


def test_ctrl_c_while_writing_leaves_no_file(files, dipst, monkeypatch):
    def interrupt(image, path, file):
        file.write(b"half a picture")
        raise KeyboardInterrupt

    monkeypatch.setattr("dipst_tf.exports.writer.encode_image", interrupt)
    assert dipst(f"{RESTORE} --method tv -o out.png")[0] == 130
    assert sorted(path.name for path in files.iterdir()) == ["mask.png", "painting.png"]


def test_help_and_mistakes_do_not_wait_for_tensorflow(files):
    script = (
        "import sys; from dipst_tf.cli import run_command; run_command(['--help']);"
        "run_command('restore mask.png painting.png -o out.png'.split()); run_command('score a b c'.split());"
        "assert not {'tensorflow', 'matplotlib', 'scipy.ndimage'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_any_file_name_is_printed_when_the_output_is_redirected_under_cp1252():
    script = """
from dipst_tf import cli
cli.app.command("table")(lambda: cli.terminal.print_table(["Name"], [["Łódź"]]))
cli.main()
"""
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    completed_process = subprocess.run(
        [sys.executable, "-c", script, "table"], env=environment, capture_output=True
    )
    assert completed_process.returncode == 0 and "Łódź" in completed_process.stdout.decode()
