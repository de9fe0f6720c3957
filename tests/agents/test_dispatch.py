import collections

import numpy as np
from scripted import tf

from antics.agents.graphs import Dispatcher


def difference(parts, scale):
    return {"scaled": scale * (parts["z"] - parts["a"])}


def test_each_tensor_reaches_its_own_argument_whatever_the_order_of_keys():
    dispatch = Dispatcher(difference)
    for kind in (collections.OrderedDict, dict):
        for parts in ({"z": 5.0, "a": 2.0}, {"a": 2.0, "z": 5.0}):
            tensors = kind({key: tf.constant(value) for key, value in parts.items()})
            assert dispatch(tensors, tf.constant(10.0))["scaled"] == 30


def test_a_new_shape_or_dtype_gets_a_trace_of_its_own():
    dispatch = Dispatcher(lambda x: x.shape[0] * x)
    for values in ([1.0], [1.0, 2.0], [1, 2], [3.0]):
        assert dispatch(tf.constant(values)).numpy().tolist() == [len(values) * v for v in values]
    assert dispatch.function.experimental_get_tracing_count() == 3


def test_it_takes_arrays_and_numbers_and_works_inside_a_graph():
    dispatch = Dispatcher(difference)
    assert dispatch({"z": np.float32([5]), "a": 2.0}, 10.0)["scaled"] == 30
    assert tf.function(dispatch)({"z": tf.ones([]), "a": tf.zeros([])}, tf.ones([]))["scaled"] == 1


def test_it_runs_python_for_a_debugger():
    seen = []
    dispatch = Dispatcher(lambda x: seen.append(x.numpy()))
    tf.config.run_functions_eagerly(True)
    try:
        dispatch(tf.constant(7))
    finally:
        tf.config.run_functions_eagerly(False)
    assert seen == [7]
