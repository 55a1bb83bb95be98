"""The names under which people store each field, in order of preference."""

IMAGE_ID = ("image_id", "img_id")
FILE_NAME = ("file_name", "image_name", "image_path", "file", "path")
IMAGE = (*IMAGE_ID, *FILE_NAME, "image")
CLASS = (
    "category_id",
    "class_id",
    "category",
    "categories",
    "label",
    "labels",
    "class",
    "classes",
    "cls",
    "category_name",
    "class_name",
    "name",
)
CLASS_NAME = ("category", "category_name", "class_name", "class", "label", "name")
SCORE = ("score", "confidence", "scores", "confidences", "conf")
BOX = ("bbox", "box", "bboxes", "boxes")
CROWD = ("iscrowd", "crowd")
MASK = ("segmentation",)
KEYPOINTS = ("keypoints",)
OBJECTS = ("objects", "annotations", "predictions", "detections")

# Boxes as four columns. The names of the first two kinds say what they hold.
CORNERS = (
    ("x1", "y1", "x2", "y2"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
    ("x0", "y0", "x1", "y1"),
)
_SIZES = (("w", "h"), ("width", "height"))
CENTRES = tuple(
    (*centre, *size)
    for centre in (("cx", "cy"), ("x_center", "y_center"), ("center_x", "center_y"), ("xc", "yc"))
    for size in _SIZES
)
CORNER_AND_SIZE = tuple(
    (*corner, *size)
    for corner in (("x", "y"), ("left", "top"), ("xmin", "ymin"), ("x1", "y1"))
    for size in _SIZES
)
