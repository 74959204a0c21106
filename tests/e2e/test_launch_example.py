"""The manual's `mpirun` example, with a script in the place of `replay`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE

MANUAL = Path(__file__).parents[2] / "docs/shards.md"
# Open MPI kills the other ranks about a second after one has failed.
STAND_IN = """#!/bin/sh
[ "$1" = merge ] && exec cat finished
[ "$OMPI_COMM_WORLD_RANK" = 0 ] && exit 1
sleep 2
grep Cpus_allowed_list /proc/self/status > finished
"""


def test_the_other_shards_finish_unbound_when_one_is_invalid(tmp_path):
    shutil.which("mpirun") or pytest.skip("needs mpirun")
    example = MANUAL.read_text().split("```sh\n")[1].split("```")[0].replace("-n 4", "-n 2")
    (tmp_path / "replay").write_text(STAND_IN)
    (tmp_path / "replay").chmod(0o755)
    env = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }
    done = subprocess.run(
        example, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done
    assert done.stdout in Path("/proc/self/status").read_text().splitlines(keepends=True)
