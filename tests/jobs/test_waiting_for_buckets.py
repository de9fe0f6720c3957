"""All that a pod reads from a bucket waits for a new IAM grant, which can take minutes."""

import pytest
from helpers import bind, call

from antics.runs.storage import open_storage

SEARCH = "--search=PPO.discount=uniform(0, 1)"


@pytest.fixture
def denied_once(gcs, bucket_root):
    """The warning at that denial says for how long it would be retried."""
    open_storage(bucket_root).write("my.gin", b"include 'missing.gin'")
    statuses = iter([403])
    folder = bucket_root.rpartition("/")[2]  # An earlier test's thread may still send requests.
    gcs.behave(intercept=lambda _, path, __: next(statuses, None) if folder in path else None)
    return bucket_root


@pytest.mark.parametrize("command", [["train"], ["train", "--seeds=0"], ["tune", SEARCH]])
def test_a_gin_file_in_a_bucket_is_waited_for(denied_once, tmp_path, command):
    outcome = call(*command, f"--root_dir={tmp_path}", f"--gin_file={denied_once}/my.gin")
    outcome.expect(2, "Retrying for up to 900 s", "missing.gin")


def test_a_search_waits_for_its_folder_as_long_as_its_config_says(denied_once):
    outcome = call("tune", f"--root_dir={denied_once}", SEARCH, *bind("Machine.outage_seconds=77"))
    outcome.expect(2, "Retrying for up to 77 s", "needs --storage")


def test_a_real_child_tells_a_storage_failure_from_its_own(gcs, bucket_root):
    from antics.base.signals import StopSignal
    from antics.config.request import Request
    from antics.jobs.children import Children, Obstacle

    gcs.behave(status=503)
    impatient = Request(gin_params=["Machine.outage_seconds=0.01"])
    outcome = Children(1, 1, StopSignal()).train("run", bucket_root, impatient)
    assert (outcome.status, outcome.obstacle) == (1, Obstacle.STORAGE)
