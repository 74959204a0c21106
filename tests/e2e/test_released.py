"""What earlier releases wrote still opens, whole. The folders in released/ are never edited."""

import json
from pathlib import Path

import pytest

FOLDERS = sorted(Path(__file__).with_name("released").iterdir())
WORDING_AND_LOCAL_TIMES = {
    "detail",
    "remedy",
    "warnings",
    "server_reason",
    "start_time",
    "end_time",
}


def assert_still_holds(old, new, path=""):
    """Later releases may add keys, but none may go or change."""
    if isinstance(old, dict):
        for key in old.keys() - WORDING_AND_LOCAL_TIMES:
            assert_still_holds(old[key], new[key], f"{path}/{key}")
    elif isinstance(old, list):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            assert_still_holds(old_item, new_item, f"{path}/{index}")
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), path


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_released_run_folder_gives_the_same_summary(replay, folder):
    rebuilt = replay("report", folder, "--out", "rebuilt", "--json").json
    assert_still_holds(json.loads((folder / "profile_export_aiperf.json").read_text()), rebuilt)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_released_lock_file_still_pins(replay, folder):
    found = replay("validate", "sample", "--lock", folder / "lock.yaml", "--json").json
    assert found["verified"] and found["block_size"] == 16
