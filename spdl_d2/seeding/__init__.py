"""The first pseudo-boxes, made from tags alone."""

from .class_maps import ClassMapSeeder
from .crops import CropSeeder

SEEDERS: dict[str, type[ClassMapSeeder] | type[CropSeeder]] = {
    "class_maps": ClassMapSeeder,
    "crops": CropSeeder,
}
