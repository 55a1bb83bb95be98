import numpy as np
import pytest
from support.helpers import detections, evaluate, truth


@pytest.mark.parametrize(
    "one", [np.int64(1), np.array(1), np.array([1]), [np.int32(1)], "class 1", 1.0]
)
def test_a_subset_of_one_however_it_is_given(one):
    expected = evaluate(truth(), detections(), categories=[1]).stats
    assert evaluate(truth(), detections(), categories=one).stats == expected


def test_a_result_names_its_subset():
    def subset(**chosen):
        return evaluate(truth(), detections(), **chosen).slices.schema.metadata.get(
            b"vernier.subset"
        )

    assert subset() is subset(images=range(1, 41)) is None
    assert subset(images=[1, 2]) == subset(images=["street_002", 1]) != subset(images=[1, 3])
    assert subset(categories=[1]).startswith(b"40 images, 1 class ")
