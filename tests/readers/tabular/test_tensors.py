import numpy as np
import pytest

from vernier_arrow.readers.tabular.tensors import float_array


@pytest.mark.parametrize("count", [1, 15, 16, 70_000])
@pytest.mark.parametrize("shape", [(), (1,), (4,), (17,)])
def test_floats_come_through_bit_for_bit(count, shape):
    values = np.random.default_rng(count).bytes(8 * count * int(np.prod(shape)))
    values = np.nan_to_num(np.frombuffer(b"\xcb" * 8 + values[8:]).reshape(count, *shape))
    floats = float_array(values.tolist())
    assert (floats.shape, floats.tobytes()) == (values.shape, values.tobytes())


# Several take the nine bytes of a float, or make up for each other's length.
@pytest.mark.parametrize(
    "values",
    [
        [],
        [[]],
        [1.0, None],
        [1.0, True],
        [1.0, 2**40],
        [1.0, "8 letter"],
        [1.0, np.float32(1)],
        [1.0, [1.0], "7 short"],
        [[1.0, 2.0], [1.0, 2**40]],
        [[1.0, 2.0], [1.0], [1.0, 2.0, 3.0]],
        [[1.0, 2.0], {1.0: 2.0}],
    ],
    ids=str,
)
def test_nothing_else_passes_for_floats(values):
    assert float_array(values) is None
