"""Results in the formats that the frames came in: maps as PNG, NIfTI or GeoTIFF, segments as GeoJSON or COCO."""

from segtrust.io.exports.coco import write_coco as write_coco
from segtrust.io.exports.geojson import write_geojson as write_geojson
from segtrust.io.exports.maps import write_map as write_map
