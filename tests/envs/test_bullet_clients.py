import gc

import numpy as np
import pybullet
import pytest
from pybullet_utils import bullet_client

from antics.envs import BatchedEnvironment, Env
from antics.envs.bullet_clients import keep_bound_functions


@pytest.fixture
def connect(monkeypatch):
    """Makes clients of a copy of the class, so that other tests keep the original."""
    original = bullet_client.BulletClient
    methods = {name: vars(original)[name] for name in ("__init__", "__del__", "__getattr__")}
    monkeypatch.setattr(bullet_client, "BulletClient", type("BulletClient", (), methods))
    keep_bound_functions()
    return lambda: bullet_client.BulletClient(pybullet.DIRECT)


def test_each_client_binds_a_function_once_to_its_own_world(connect):
    first, second = connect(), connect()
    first.createMultiBody()
    assert first.getNumBodies is first.getNumBodies
    assert (first.getNumBodies(), second.getNumBodies()) == (1, 0)


def test_a_closed_client_does_not_reach_the_world_that_gets_its_id(connect):
    gc.collect()  # Or a client of another test could free a lower id midway.
    closed = connect()
    old_id, _ = closed._client, closed.getNumBodies()
    closed.disconnect()
    successor = connect()
    assert successor._client == old_id
    for call in (closed.getNumBodies, closed.disconnect):
        with pytest.raises(pybullet.error, match="Not connected"):
            call()


def test_a_subclass_still_sees_every_call(connect):
    seen = []

    class Logging(bullet_client.BulletClient):
        def __getattr__(self, name):
            seen.append(name)
            return super().__getattr__(name)

    client = Logging(pybullet.DIRECT)
    assert client.getNumBodies() == client.getNumBodies() == 0
    assert seen == ["getNumBodies"] * 2


def test_an_env_steps_in_a_worker_exactly_as_it_does_untouched():
    def observations(workers):
        ant = Env("pybullet_envs_gymnasium:AntBulletEnv-v0", count=2, max_episode_steps=20)
        with BatchedEnvironment(ant, workers=workers, seed=0) as env:
            actions = np.random.default_rng(0).uniform(-1, 1, (50, 2, 8)).astype(np.float32)
            return np.stack([env.step(action).observation for action in actions])

    np.testing.assert_array_equal(observations(workers=1), observations(workers=0))
