"""`to_fiftyone`: a folder's results on the samples of a FiftyOne data set."""

from typing import TYPE_CHECKING

import pandas as pd

from segtrust._runtime.errors import InputError, import_extra
from segtrust.data.pairing import absolute, listing_of, pair
from segtrust.decisions.focus import Focus
from segtrust.io.exports.segments import records
from segtrust.io.files import Location, exists, join, on_disk
from segtrust.io.tables import BOX_COLUMNS, read_table, with_box_columns
from segtrust.report.views import doubt_column

if TYPE_CHECKING:
    from fiftyone.core.collections import SampleCollection


def to_fiftyone(dataset: "SampleCollection", folder: Location, field: str = "segtrust", min_size: int = 0) -> int:
    """Attach the results of `check`, `assess_folder` or an audit to the samples whose images are named like the frames.

    Parameters
    ----------
    dataset : fiftyone.Dataset or view
        The samples, which are changed in place.
    folder : path
        Where the results were written.
    field : str
        Gets a detection for each segment or region, with its columns. A frame's columns go to FIELD_score and so on.
    min_size : int
        Segments of fewer pixels are left out.

    Returns
    -------
    int
        How many samples got results.

    Examples
    --------
    >>> segtrust.to_fiftyone(fiftyone.Dataset.from_images_dir("new/images"), "review")  # doctest: +SKIP
    """
    fiftyone = import_extra("fiftyone", "fiftyone")
    frames, segments = _tables(absolute(folder))
    segments = segments[Focus(min_size=min_size)._chooses(segments)].drop(columns="background")
    images, ids = listing_of(dataset.values("filepath")), dataset.values("id")
    samples = dict(zip(images.files, ids, strict=True))
    partners = zip(records(frames), pair(frames["frame"].tolist(), images, "image") if ids else (), strict=False)
    if not (found := {samples[file]: frame for frame, file in partners if file in samples}):
        raise InputError(f"{folder}: none of its frames is named like the image of a sample.")
    view, rows, doubt = dataset.select(list(found)), segments.groupby("frame").indices, doubt_column(segments)
    view.compute_metadata()
    for sample in view.iter_samples(autosave=True):
        frame, sides, detections = found[sample.id], [sample.metadata.width, sample.metadata.height] * 2, []
        for row in records(segments.iloc[rows.get(frame.pop("frame"), [])].drop(columns=["frame", "class"])):
            top, left, bottom, right = map(row.pop, BOX_COLUMNS[2])
            box = [length / side for length, side in zip((left, top, right - left, bottom - top), sides, strict=True)]
            row |= {"label": row.pop("class_name"), "index": row.pop("id"), "confidence": 1 - row[doubt]}
            detections.append(fiftyone.Detection(bounding_box=box, **row))
        sample[field] = fiftyone.Detections(detections=detections)
        sample.update_fields({f"{field}_{name}": value for name, value in frame.items() if value is not None})
    dataset._dataset.add_dynamic_sample_fields(field)  # So that the app can filter by the columns.
    return len(found)


def _tables(folder: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    if exists(path := join(folder, "segments.parquet")):
        with on_disk(path) as local:
            frames, segments = "frames.csv", with_box_columns(pd.read_parquet(local))
    else:
        frames, segments = "audit_frames.csv", read_table(join(folder, "audit_regions.csv"), ["frame", "label_name"])
        segments = segments.rename(columns={"label": "class", "label_name": "class_name"})
        segments = segments.drop(columns=["box", "crop"]).assign(background=False)
    if BOX_COLUMNS[3][0] in segments:
        raise InputError(f"{folder}: these are volumes, and FiftyOne's detections are 2D. Export slicer instead.")
    return read_table(join(folder, frames), ["frame"]), segments
