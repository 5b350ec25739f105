// What the frame view can show. A layer with a `colour` paints over the image in grey.
"use strict";

const WRONG = [240, 110, 0];
const UNLABELLED = [50, 34, 136];

const entry = (rgb, text) => element("span", swatch(rgb), text);
const classLegend = (indices) =>
  [...new Set(indices)]
    .filter((index) => index >= 0 && index !== folder.background)
    .sort((a, b) => a - b)
    .map((index) => entry(classColours[index], classNames[index]));
const predictedLegend = (plane) => classLegend(plane.segments.map((segment) => segment.class));

/** The proposals for missed objects that the plane cuts, with their boxes in its pixels. */
function missedIn({ scene, index: slice }) {
  const { p_missed, suspicion } = scene.missed;
  const strength = (row) => (calibrated ? `${Math.round(100 * p_missed[row])}%` : decimal(suspicion[row]));
  return scene.missed.box
    .map((box, row) => ({ class: scene.missed.class[row], strength: strength(row), box }))
    .filter(({ box }) => box.length === 4 || (box[0] < (slice + 1) * scene.step && slice * scene.step < box[3]))
    .map(({ box, ...rest }) => {
      const half = box.length / 2;
      return { ...rest, box: [half - 2, half - 1, -2, -1].map((index) => box.at(index) / scene.step) };
    });
}

const LAYERS = [
  { name: "Image", legend: () => [] },
  {
    name: "Prediction",
    colour: () => (segment) => !segment.background && classColours[segment.class],
    segmented: true,
    legend: predictedLegend,
  },
  {
    name: calibrated ? "Quality" : "Suspicion",
    colour: () => (segment) =>
      !segment.background && onRamp(folder.quality, segment.iou_estimate ?? 1 - segment.suspicion),
    segmented: true,
    legend: () => [segmentLegend()],
  },
  {
    name: words.pixelLayer,
    needs: "pError",
    colour: (plane) => (_, pixel) => folder.error[plane.pError[pixel]],
    legend: () => [rampLegend(words.pixels, folder.error)],
  },
  {
    name: "Graph",
    graph: true,
    legend: (plane) => [...predictedLegend(plane), element("span.quiet", "Lines join segments that touch")],
  },
  {
    name: "True error",
    needs: "labels",
    colour: (plane) => (segment, pixel) =>
      plane.labels[pixel] < 0 ? UNLABELLED : plane.labels[pixel] !== segment.class && WRONG,
    legend: () => [entry(WRONG, "wrong"), entry(UNLABELLED, "unlabelled")],
  },
  {
    name: "Labels",
    needs: "labels",
    colour: (plane) => (_, pixel) => plane.labels[pixel] !== folder.background && classColours[plane.labels[pixel]],
    legend: (plane) => classLegend(plane.labels),
  },
  {
    name: "Missed",
    needs: "missed",
    boxes: true,
    legend: (plane) => [
      ...classLegend(missedIn(plane).map((each) => each.class)),
      element("span.quiet", missedIn(plane).length ? "Boxes: objects that may be missed" : "No likely miss here"),
    ],
  },
];
