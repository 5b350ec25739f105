// What the frame view can show. A layer with a `colour` paints over the image in grey.
"use strict";

const WRONG = [240, 110, 0];
const UNLABELLED = [50, 34, 136];

const opacity = () => state.number("opacity", 0, 1) ?? +state.SETTINGS.opacity;
const entry = (rgb, text) => element("span", swatch(rgb), text);
const isDrawn = (index) => index >= 0 && index !== folder.background;
const classLegend = (indices) =>
  [...new Set(indices)]
    .filter(isDrawn)
    .sort((a, b) => a - b)
    .map((index) => element("span", classSwatch(index), classNames[index]));

/** The colour that the eye gets: the overlay is not opaque, so a legend of its own colours would mislead. */
const over = (grey) => (rgb) => rgb.map((value) => Math.round(grey + opacity() * (value - grey)));
const overPlane = (plane) => over((plane.mean ??= plane.meanGrey(() => 0).get(0)));

/** A layer that paints each pixel's class, and writes the classes' names on their regions. */
function classLayer(name, classAt, anchors, others) {
  const greys = (plane) => (plane[`${name} greys`] ??= plane.meanGrey((pixel) => classAt(plane, pixel)));
  return {
    name,
    colour(plane) {
      const colours = classColours();
      return (_, pixel) => classAt(plane, pixel) !== folder.background && colours[classAt(plane, pixel)];
    },
    swatches: (plane) =>
      [...greys(plane)].filter(([c]) => isDrawn(c)).map(([c, grey]) => [c, over(grey)(classColours()[c])]),
    legend: (plane) => classLegend(greys(plane).keys()),
    draw: (context, plane, dots) => drawNames(context, anchors(plane), dots),
    ...others,
  };
}

/** The proposals for missed objects that the plane cuts, with their boxes in its pixels. */
function missedIn(plane) {
  const { box, class: classes, score } = plane.scene.missed;
  return box
    .map((each, row) => ({ class: classes[row], score: score[row], ...plane.box(each) }))
    .filter((each) => each.isCut);
}

// `needs` is the part of a scene that a layer shows. `segmented` ones draw borders, and hatch what is dropped.
// Only those with `hidesScores` are offered in a round of marks.
const LAYERS = [
  { name: "Image", legend: () => [], hidesScores: true },
  classLayer(
    "Prediction",
    (plane, pixel) => plane.predictedAt(pixel),
    (plane) => plane.predictedAnchors,
    {
      segmented: !isAudit,
      hidesScores: true,
    },
  ),
  {
    name: isAssessed ? "Quality" : "Suspicion",
    colour: () => (segment) => !segment.background && onRamp(folder.quality, segment.quality),
    segmented: true,
    legend: (plane) => [qualityLegend(overPlane(plane))],
  },
  {
    name: isAssessed ? "Pixel error" : "Pixels",
    needs: "pError",
    colour: (plane) => (_, pixel) => folder.error[plane.pError[pixel]],
    legend: (plane) => [rampLegend(WORDS.pixels, folder.error, overPlane(plane))],
  },
  {
    name: "Graph",
    needs: "edges",
    draw: (...given) => drawGraph(...given),
    legend: (plane) => [
      ...classLegend(plane.segments.map((segment) => segment.class)),
      element("span.quiet", "Lines join segments that touch"),
    ],
  },
  {
    name: isAudit ? "Disagreement" : "True error",
    needs: "labels",
    colour: (plane) => (_, pixel) =>
      plane.labels[pixel] < 0 ? UNLABELLED : plane.labels[pixel] !== plane.predictedAt(pixel) && WRONG,
    legend: (plane) => [
      entry(overPlane(plane)(WRONG), isAudit ? "label and prediction differ" : "wrong"),
      entry(overPlane(plane)(UNLABELLED), "unlabelled"),
    ],
  },
  classLayer(
    "Labels",
    (plane, pixel) => plane.labels[pixel],
    (plane) => plane.labelAnchors,
    { needs: "labels" },
  ),
  {
    name: "Missed",
    needs: "missed",
    draw: (...given) => drawMissed(...given),
    legend: (plane) => [
      ...classLegend(missedIn(plane).map((each) => each.class)),
      element("span.quiet", missedIn(plane).length ? "Boxes: objects that may be missed" : "No likely miss here"),
    ],
  },
];
