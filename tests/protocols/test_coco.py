import pytest
from support.helpers import detections, evaluate, truth


@pytest.mark.parametrize(
    "thresholds", [[0.5, 0.95], [0.5, 0.6, 0.95], [0.5, *[0.7 + n / 100 for n in range(8)], 0.95]]
)
def test_ap_is_the_name_of_cocos_ten_thresholds_alone(thresholds):
    stats = evaluate(truth(), detections(), iou_thresholds=thresholds).stats
    assert next(iter(stats)) == f"AP_0.50:0.95:{len(thresholds)}_all_100"
    assert {name for name in stats if name.islower()} == {"ap50", "ap75"}


def test_cocos_thresholds_typed_by_hand_keep_the_name():
    typed = [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]
    assert "ap" in evaluate(truth(), detections(), iou_thresholds=typed).stats
