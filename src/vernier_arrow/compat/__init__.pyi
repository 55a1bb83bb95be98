from .coco import COCO as COCO
from .cocoeval import COCOeval as COCOeval
from .install import install_as_pycocotools as install_as_pycocotools
from .metric import MeanAveragePrecision as MeanAveragePrecision
