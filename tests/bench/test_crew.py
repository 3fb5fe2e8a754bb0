"""A benchmark's steps, shared among processes."""

import os
from functools import partial

from convlab import bench
from convlab.bench import crew, timed_run
from convlab.bench.crew import Step
from convlab.cli import main


def test_a_step_runs_where_it_was_rehearsed_and_a_failure_costs_only_itself(monkeypatch, tmp_path):
    monkeypatch.setattr(crew, "_size", lambda groups: 2)
    found, ahead = [], [(tmp_path / "cache").touch]
    steps = [
        Step("where", "a", os.getcwd, found.append, partial(os.chdir, tmp_path), ahead),
        Step("bad", "b", partial(int, "x"), found.append),
        Step("who", "b", os.getpid, found.append),
        Step("crash", "a", partial(os._exit, 1), found.append, os.getpid),
    ]
    failures, versions = crew.run(steps)
    assert tmp_path.samefile(found[0]) and found[1] != os.getpid() and len(found) == 2
    assert [failure.split(": ")[:2] for failure in failures] == [
        ["bad", "ValueError"],
        ["crash", "BrokenProcessPool"],
    ]
    assert (tmp_path / "cache").exists() and "numpy" in versions


def test_ctrl_c_saves_what_was_timed_beside_an_older_file(monkeypatch, tmp_path):
    def on_cpu(work, method, precision, real=timed_run.on_cpu):
        if method == "numpy":
            raise KeyboardInterrupt
        return real(work, method, precision)

    monkeypatch.setenv("CONVLAB_DEVICE", "sim")
    monkeypatch.setattr(timed_run, "on_cpu", on_cpu)
    (path := tmp_path / "run.json").write_text("older")
    words = "bench --methods loops numpy --layers N=1,C=1,H=4,K=1,R=3 --no-pytorch -o".split()
    assert main([*words, str(path)]) == 1 and path.read_text() == "older"
    assert [r.method for r in bench.load(tmp_path / "run.partial.json").results] == ["loops"]
