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

const LAYERS = [
  { name: "Image", legend: () => [] },
  {
    name: "Prediction",
    colour: () => (segment) => !segment.background && classColours[segment.class],
    segmented: true,
    legend: predictedLegend,
  },
  {
    name: "Quality",
    colour: () => (segment) => !segment.background && onRamp(folder.quality, segment.iou_estimate),
    segmented: true,
    legend: () => [rampLegend("Estimated IoU", folder.quality)],
  },
  {
    name: "Pixel error",
    needs: "pError",
    colour: (plane) => (_, pixel) => folder.error[plane.pError[pixel]],
    legend: () => [rampLegend("Probability that the pixel is wrong", folder.error)],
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
];
