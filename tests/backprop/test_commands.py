"""The commands, with real ranks."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from typer.testing import CliRunner

from gridburst.cli.main import create_app
from gridburst.common.errors import GridburstError
from gridburst_agents.backprop.folder import refuse_finished
from gridburst_agents.backprop.job import job_script
from gridburst_agents.backprop.losslog import read_epochs
from gridburst_agents.backprop.pace import Pace
from gridburst_agents.backprop.training import Training
from gridburst_agents.errors import WorkloadError
from tests.e2e.sandbox import until

X, Y = load_digits(return_X_y=True)
CONVOLUTION = Path("examples/convolution.py").resolve()
TRAIN = "train digits.npz --local --out out"
# While the file `armed` exists, rank 1 does something dreadful once there is a checkpoint.
SABOTAGED = """import os, pathlib, signal
from gridburst_agents.backprop.autodiff import cross_entropy
def loss(scores, labels):
    if os.environ.get("PMI_RANK") == "1" and os.path.exists("armed"):
        if any(pathlib.Path("out").glob("*/checkpoint.npz")):
            {}
    return cross_entropy(scores, labels)
"""


@pytest.fixture(autouse=True)
def beside_the_digits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("digits.npz", x=X, y=Y)


def invoke(command):
    done = CliRunner().invoke(create_app(), shlex.split(command), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def run(command):
    return json.loads(invoke(f"{command} --json").stdout)


def refused(command, cause):
    with pytest.raises((WorkloadError, GridburstError), match=cause):
        invoke(command)


def no_rank_is_left():
    return subprocess.run(["pgrep", "-f", f"{Path.cwd()}/out/unfinished"]).returncode == 1


def weights(folder):
    return np.load(f"{folder}/model.npz")["weights"]


@pytest.mark.parametrize(
    ("layout", "ranks"), [("data", 2), ("star", 3), ("complete", 2), ("grid", 4)]
)
def test_each_layout_learns_the_digits(layout, ranks):
    result = run(f"{TRAIN} --layout {layout} --ranks {ranks} --epochs 12 --batch 128 --rate 0.01")
    assert result["test_accuracy"] >= 0.95
    epochs, _ = read_epochs(Path("out/loss.jsonl"))
    assert [each.epoch for each in epochs] == list(range(1, 13))
    assert epochs[-1].loss == result["final_loss"] < epochs[0].loss / 10
    assert np.mean(run("predict out/model.npz digits.npz")["labels"] == Y) > 0.97
    assert not list(Path("out").glob("unfinished-*"))


def test_auto_follows_its_own_advice_and_a_model_of_a_table_reads_tables():
    rows = [f"{n % 2 + n / 100};{n % 7};{('even', 'odd')[n % 2]}" for n in range(40)]
    Path("t.csv").write_text("\n".join(["size;noise;class", *rows]).replace(".", ","))
    done = invoke("train t.csv --local --out out --layout auto --ranks 4 --batch full --json")
    advice, *_, last = done.stderr.splitlines()
    ranks = json.loads(done.stdout)["ranks"]
    assert (f"{ranks} ranks" if ranks > 1 else "ne rank ") in advice
    assert last.startswith("Epoch 30 of 30: loss")
    Path("new.csv").write_text("noise,size\n3,1.2\n3,0.2\n")
    assert invoke("predict out new.csv").stdout == "odd\neven\n"
    refused("predict out digits.npz", r"the shape \(2,\), and those in digits.npz .* \(64,\)")

    held = dict(np.load("out/model.npz"))
    header = held["header"].item().replace('"version": 1', '"version": 2')
    np.savez("newer.npz", **held | {"header": header})
    refused("predict newer.npz new.csv", "format version 2")
    refused("predict digits.npz new.csv", "not a model")


def test_the_convolutional_example_learns_from_a_folder_of_images():
    for number, (pixels, digit) in enumerate(zip(X[:600], Y, strict=False)):
        Path(f"images/d{digit}").mkdir(parents=True, exist_ok=True)
        image = Image.fromarray((15 * pixels).astype(np.uint8).reshape(8, 8))
        image.save(f"images/d{digit}/{number}.png")
    options = f"--code {CONVOLUTION} --image-size 8 --epochs 6 --rate 0.01 --ranks 2"
    assert run(f"train images --local --out out {options}")["test_accuracy"] >= 0.95
    found = run(f"predict out images/d3/3.png --code {CONVOLUTION}")
    assert found == {"labels": ["d3"], "files": ["images/d3/3.png"]}
    refused("predict out images", "defined in 'convolution.py'")


def test_after_a_rank_is_killed_the_same_command_resumes_to_the_same_weights():
    Path("loss.py").write_text(SABOTAGED.format("os.kill(os.getpid(), signal.SIGKILL)"))
    Path("armed").touch()
    options = "--epochs 3 --batch 256 --precision float64"
    refused(f"{TRAIN} {options} --code loss.py --ranks 2 --no-balance", "A rank died")
    assert run(f"{TRAIN} {options} --code loss.py")["resumed_after_epoch"] == 1
    assert run(f"{TRAIN}2 {options}")["resumed_after_epoch"] is None
    np.testing.assert_allclose(weights("out"), weights("out2"), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("deed", "cause"),
    [
        ("1 / 0", r"loss\.py, line 6: ZeroDivisionError"),
        ("os.kill(os.getpid(), signal.SIGSTOP)", "No step was finished in 5 s"),
    ],
)
def test_one_failed_or_frozen_rank_ends_them_all_with_the_cause(deed, cause):
    Path("loss.py").write_text(SABOTAGED.format(deed))
    Path("armed").touch()
    patience = 5 if "SIGSTOP" in deed else 600
    refused(f"{TRAIN} --code loss.py --ranks 2 --no-balance --stall-seconds {patience}", cause)
    until(no_rank_is_left)


def test_no_rank_outlives_a_command_that_is_killed():
    command = [sys.executable, "-m", "gridburst", *TRAIN.split(), "--epochs", "1000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline().startswith(b"Epoch") and not no_rank_is_left()
        process.kill()
    until(no_rank_is_left)


def test_divergence_ends_the_run_and_spares_the_model_that_was_there():
    Path("out").mkdir()
    Path("out/model.npz").write_text("earlier")
    options = "--optimiser momentum --rate 1000 --layout complete --ranks 2 --overwrite"
    refused(f"{TRAIN} {options}", "The loss diverged in epoch 1. Try a smaller --rate")
    assert Path("out/model.npz").read_text() == "earlier"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def loss(scores, y): return (scores**2).mean()", "must be a sum over the samples"),
        ("def loss(scores, y): return scores", "a gradient is of one number"),
        ("def loss(scores, y):\n  return scores @ scores", "line 2: ValueError: matmul"),
        ("def scores(w, x): return x", "must define loss, or both"),
        ("initial_weights = lambda *_: {'w': 1}\nscores = lambda w, x: w['w'] * x", r"\(1, 10\)"),
    ],
)
def test_faulty_code_is_refused_before_any_rank_starts(code, cause):
    Path("mine.py").write_text(code)
    refused(f"{TRAIN} --code mine.py", cause)
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--ranks 0", "--ranks must be"),
        ("--rate nan", "--rate must be"),
        ("--hidden 0", "--hidden takes"),
        ("--hidden 99999,99999", "the limit is 500,000,000"),
        ("--layout grid --ranks 4 --grid-rows 3", "must divide"),
        ("--layout star --code digits.npz", "needs --layout data"),
        ("--deadline 1h", "Leave out --local"),
        ("--out digits.npz", "is a file"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    refused(f"{TRAIN} {options}", cause)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    refused(TRAIN, r"needs mpi4py.*install ..\[train\]")


def test_no_path_can_become_a_directive_or_a_command_in_the_job_script():
    training = Training(Path("/a'; touch x\n#$ -q other\n$(touch x)"), Path("/é"), ranks=3)
    script = job_script(training, "/bin/echo", "mpi", overwrite=True)
    assert [line for line in script.splitlines() if line.startswith("#$")][1:] == [
        "#$ -pe mpi 3 -r y"
    ]
    said = subprocess.check_output(["sh", "-c", script], text=True)
    assert Training.from_json(said[said.index("{") :]) == training
    assert not Path("x").exists()


def test_speedup_takes_constants_and_prices_and_plots_them():
    command = "speedup --layers 250000,120,5 --ranks 4 --gflops 10 --latency-ms 0.05"
    command += " --slots-per-node 1 --price 0.36 --steps 1000"
    best = run(f"{command} --plot plot.html")["best"]
    assert (best["layout"], best["nodes"], best["cost"]) == ("complete", 4, "0.308607")
    assert "4 nodes are best" in Path("plot.html").read_text()
    assert invoke(command).stdout.splitlines()[5].split()[3:6] == ["2.97", "3.99", "2.46"]


def test_the_command_line_starts_without_numpy():
    check = "import sys, gridburst.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_finished_model_is_replaced_only_on_request():
    run(f"{TRAIN} --epochs 1")
    first = Path("out/model.npz").read_bytes()
    refused(f"{TRAIN} --epochs 2", "--overwrite")
    assert Path("out/model.npz").read_bytes() == first
    run(f"{TRAIN} --epochs 2 --overwrite")
    assert Path("out/model.npz").read_bytes() != first


def test_a_model_that_another_run_finishes_meanwhile_is_kept():
    Path("loss.py").write_text(
        SABOTAGED.format('pathlib.Path("out/model.npz").write_text("first")')
    )
    Path("armed").touch()
    refused(f"{TRAIN} --code loss.py --ranks 2 --no-balance --epochs 3", "another run finished")
    assert Path("out/model.npz").read_text() == "first"


def test_a_requeued_job_may_replace_only_the_model_that_it_wrote(monkeypatch):
    monkeypatch.setenv("JOB_ID", "7")
    run(f"{TRAIN} --epochs 1")
    refuse_finished(Path("out"))
    monkeypatch.setenv("JOB_ID", "8")
    with pytest.raises(WorkloadError, match="another run finished"):
        refuse_finished(Path("out"))


def test_a_run_reports_its_pace_while_it_lasts():
    command = [sys.executable, "-m", "gridburst", *TRAIN.split(), "--epochs", "1000000"]
    heeding = ["env", "--default-signal=INT"]  # which a shell's background job would ignore
    with subprocess.Popen([*heeding, *command], stderr=subprocess.DEVNULL) as process:
        try:
            until((progress := Path("out/progress.json")).exists)
            assert json.loads(progress.read_text())["seconds_left"] > 45  # 1 µs for each step
        finally:
            process.send_signal(signal.SIGINT)
    assert not progress.exists()


def test_the_pace_leaves_out_the_first_step_and_is_reported_now_and_then():
    pace = Pace(steps_left=100)
    reports = [pace.step_ended(now) for now in range(60, 73)]
    assert reports == [None, None, 97, *[None] * 9, 87]


def test_an_amount_with_a_comma_is_refused_by_its_flag():
    done = CliRunner().invoke(create_app(), shlex.split("train digits.npz --out out --cap 0,5"))
    assert done.exit_code == 2 and "--cap" in done.output and "'0,5'" in done.output
