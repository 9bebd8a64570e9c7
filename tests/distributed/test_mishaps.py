"""A rank that fails ends the job, says why, and leaves a checkpoint from which another number of ranks go on."""

import re

import numpy as np
import pytest
from compilers import attempt, built, mpi_flags, mpirun, output_of, run
from safetensors.numpy import load_file

PROGRAM = built("tests/distributed/mishap")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """One process, with no launcher."""
    path = tmp_path_factory.mktemp("alone") / "run"
    output_of(PROGRAM, path, 60, "none", 0)
    return load_file(path)


def steps_in(checkpoint):
    return [int(value) for key, value in checkpoint.items() if key.endswith("weight.step")]


@pytest.mark.parametrize(
    ("mishap", "rank", "timeout", "words"),
    [
        ("throw", 1, 3600, r"rank 1 on \S+ is leaving the job with an exception\nerror: the disk is on fire"),
        ("throw", 0, 3600, r"rank 0 on \S+ is leaving the job with an exception"),
        ("label", 1, 3600, r"error: .*label 3"),
        ("kill", 1, 3600, r"rank 1 .* signal 9"),
        ("stall", 1, 5, r"has waited 5 s at the start of a backward pass; rank 1 on \S+ is alive, but has not come"),
        ("freeze", 1, 5, r"has waited 5 s at the start of a backward pass; rank 1 on \S+ doesn't answer"),
        ("return", 1, 3600, r"out of step: rank 0 is at the start of a backward pass, but rank 1 is at the end of"),
        ("skip", 0, 3600, r"out of step: rank 0 is at a barrier, but rank 1 is at the start of a backward pass"),
    ],
)
def test_the_job_ends_and_can_go_on(mishap, rank, timeout, words, unbroken, tmp_path):
    path = tmp_path / "run"
    failed = run(*mpirun(2), PROGRAM, path, timeout, mishap, rank)
    assert failed.returncode != 0
    assert "time limit" not in failed.stdout + failed.stderr
    assert re.search(words, failed.stdout + failed.stderr), failed.stdout + failed.stderr
    assert steps_in(load_file(path)) == [5]

    output_of(*mpirun(3), PROGRAM, path, 60, "none", 0)
    resumed = load_file(path)
    assert steps_in(resumed) == [12]
    assert resumed.keys() == unbroken.keys()
    for key in (key for key in unbroken if not key.endswith("grad_norm")):
        np.testing.assert_allclose(resumed[key], unbroken[key], rtol=1e-3, atol=1e-6, err_msg=key)


def test_the_timeout_must_be_positive(tmp_path):
    assert "timeout must be more than zero" in run(PROGRAM, tmp_path / "run", 0, "none", 0).stderr


def test_a_reduction_that_the_type_cannot_hold_does_not_compile(tmp_path):
    """collectives.cpp has the twins that do."""
    (tmp_path / "wrong.cpp").write_text("""
        #include <tenon_distributed.hpp>
        using namespace tenon::distributed;
        int f(const world& all) { return all.all_reduce<reduce_op::mean>(1) + all.all_reduce(true); }""")
    said = attempt("g++", "-fsyntax-only", tmp_path / "wrong.cpp", *mpi_flags()).stderr
    assert re.findall(r"error: (?:static assertion failed: )?(.*)", said) == [
        "all_reduce: a mean needs a floating type; use cast<T>",
        "all_reduce: to count bool, use cast<T>",
    ]
