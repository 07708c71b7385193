"""Train as a real parallel job, with each of two ranks on its own cloud node."""

import json

import numpy as np
import pytest

from tests.e2e.sandbox import POOL, until

# Each rank says where it is. Until `go` exists, they stop as soon as there is a checkpoint.
GATED_LOSS = """
import os, pathlib, socket, time
from gridburst_agents.backprop.autodiff import cross_entropy

here = pathlib.Path(__file__).parent
if rank := os.environ.get("PMI_RANK"):
    (here / f"rank{rank}").write_text(socket.gethostname())

def loss(scores, labels):
    while rank and any(here.glob("*/*/checkpoint.npz")) and not (here / "go").exists():
        (here / "waiting").touch()
        time.sleep(0.2)
    return cross_entropy(scores, labels)
"""
TRAIN = "gridburst train digits.npz --code gated.py --epochs 4 --precision float64 --json"


@pytest.mark.slow
@pytest.mark.lasts(120)
@pytest.mark.parametrize("victim", [1, 0])
def test_a_job_on_two_nodes_loses_one_and_resumes_to_the_same_weights(new_sandbox, victim):
    from sklearn.datasets import load_digits  # at the top, it would slow every worker's start

    sandbox = new_sandbox(pool=[POOL | {"slots": 1}])
    folder, (x, y) = sandbox.folder, load_digits(return_X_y=True)
    np.savez(folder / "digits.npz", x=x, y=y)
    (folder / "gated.py").write_text(GATED_LOSS)
    sandbox.sh(f"({TRAIN} --ranks 2 --out job; echo $? >status) >result 2>shown </dev/null &")

    until(lambda: (folder / "waiting").exists() or (folder / "status").exists())
    assert not (folder / "status").exists(), (folder / "shown").read_text()
    hosts = [(folder / f"rank{rank}").read_text() for rank in (0, 1)]
    instances = {node["host"]: node["instance_id"] for node in sandbox.nodes()}
    assert sorted(hosts) == sorted(instances)
    if victim:
        sandbox.sabotage(f"instances/{instances[hosts[victim]]}/crash")
    else:  # a closed connection could get the other task killed, and so the job deleted
        sandbox.lose_power(instances[hosts[victim]])
    survivor = instances[hosts[1 - victim]]
    until(lambda: survivor not in {each["InstanceId"] for each in sandbox.instances("running")})
    (folder / "go").touch()

    undisturbed = json.loads(sandbox.sh(f"{TRAIN} --local --out alone"))
    until((folder / "status").exists, within=240)
    assert "Epoch 4 of 4: loss" in (folder / "shown").read_text()
    result = json.loads((folder / "result").read_text())
    assert result["resumed_after_epoch"] == 1
    served = sandbox.get(f"/trainings/{result['id']}")
    assert [each["epoch"] for each in served["epochs"]] == [1, 2, 3, 4]
    assert served["epochs"][-1]["loss"] == served["result"]["final_loss"] == result["final_loss"]
    assert result["test_accuracy"] == undisturbed["test_accuracy"]
    weights = [np.load(folder / out / "model.npz")["weights"] for out in ("job", "alone")]
    np.testing.assert_allclose(*weights, rtol=0, atol=1e-10)
