// The numbers beside the picture, and those of one segment.
"use strict";

const LISTED_SUSPECTS = 8;
const withTruth = (estimate, truth) => (truth == null ? estimate : `${estimate} (true ${truth})`);

function segmentHeading(segment) {
  const name = element("b.name", nameOf(segment.class));
  return element(
    "div.heading",
    classSwatch(segment.class),
    name,
    element("span.quiet", `#${segment.id} · ${sizeOf(segment)}`),
  );
}

function segmentFacts(segment) {
  const values = numbers(
    isAudit && ["Labelled", nameOf(segment.class)],
    isAudit && ["Predicted", nameOf(segment.predicted)],
    [WORDS.doubt, decimal(segment.doubt)],
    isAssessed && ["Estimated IoU", decimal(segment.quality)],
    isAssessed && ["90% interval", span([segment.iou_low, segment.iou_high])],
    "iou" in segment && ["True IoU", segment.iou == null ? "unlabelled" : decimal(segment.iou)],
  );
  const reasons = (segment.reasons ?? []).map((reason) => element("li", reason));
  const why = element("div", element("span.quiet", "What lowered its score"), element("ul.reasons", ...reasons));
  return [element("dl.numbers", ...values), reasons.length && why];
}

/** What the tooltip says of a pixel. It is empty where there is neither a segment nor a label. */
function describePixel(plane, pixel, segment) {
  if (inRound()) return [segment && segmentHeading(segment)].filter(Boolean);
  const classes = [
    ["Label here", plane.labels?.[pixel]],
    ["Prediction here", plane.predictedAt(pixel)],
  ];
  const here = plane.labels && element("dl.numbers.here", ...numbers(...classes.map(([term, c]) => [term, nameOf(c)])));
  return [here, ...(segment ? [segmentHeading(segment), ...segmentFacts(segment)] : [])].filter(Boolean);
}

function showSelection({ frame, selected }) {
  byId("selection").hidden = !selected;
  if (!selected) return;
  const buttons = element("div.marks", ...marks.buttons(frame, selected, { act: (mark) => viewer.mark(mark) }));
  const question = [
    element("p", "Is any of the outlined segment ", element("b", nameOf(selected.class)), "?"),
    element("p.quiet", "Accept it if so, and reject it if none is. If you cannot tell, skip it with →."),
  ];
  fill("selection", segmentHeading(selected), buttons, ...(inRound() ? question : segmentFacts(selected)));
}

/** The page of the ranking that holds the selected segment. */
function showSuspects({ frame, scene, selected }) {
  const suspects = scene?.suspects ?? [];
  const first = Math.floor(Math.max(suspects.indexOf(selected), 0) / LISTED_SUSPECTS) * LISTED_SUSPECTS;
  const row = (segment, index) =>
    element(
      "button.suspect",
      { ariaPressed: segment === selected, onclick: () => viewer.visit(segment), title: sizeOf(segment) },
      element("span.quiet.place", marks.SIGNS[marks.of(frame, segment)] ?? whole(first + index + 1)),
      classSwatch(segment.class),
      className(segment.class),
      element("span.quiet", sizeOf(segment)),
      ...cells(decimal(segment.doubt), isAssessed && decimal(segment.quality), hasTruth && decimal(segment.iou)),
    );
  const left = suspects.length - first - LISTED_SUSPECTS;
  const onclick = () => viewer.visit(suspects[first + LISTED_SUSPECTS]);
  byId("suspects-heading").hidden = !suspects.length;
  fill("suspect-columns", ...(isAssessed ? cells("false", "IoU", hasTruth && "true") : [WORDS.doubt]));
  fill(
    "suspects",
    ...suspects.slice(first, first + LISTED_SUSPECTS).map(row),
    left > 0 && element("button.further.quiet", { onclick }, `${whole(left)} more`),
  );
}

function classRows([index, row]) {
  const note = joined(
    row.verdict,
    row.interval && span(row.interval),
    row.truth != null && `true ${decimal(row.truth)}`,
  );
  return [classBar("div", index, row), note && element("span.quiet.detail", note)];
}

function showFrame({ frame, scene }) {
  const optional = (value, format = decimal) => (value == null ? null : format(value));
  byId("frame-drift").hidden = !frame.drifted && !folder.drifted;
  fill("frame-marks", ...marks.buttons(frame, null, { noun: "frame" }));
  fill(
    "frame-numbers",
    ...numbers(
      ["Verdict", frame.verdict],
      [WORDS.frameScore, withTruth(decimal(asShown(frame.score)), optional(frame.truth))],
      isAssessed && ["Estimated Dice", withTruth(decimal(frame.dice), optional(frame.trueDice))],
      isAssessed && ["Wrong pixels", withTruth(percent(frame.error), optional(frame.trueError, percent))],
      ["Soft IoU (baseline)", optional(frame.softIou)],
      !frame.segments && ["P(nothing is there)", optional(frame.pNothing)],
      ["Drift (flagged above 1)", optional(frame.drift)],
    ),
  );
  fill("frame-classes-note", isAssessed ? "estimated IoU, and its 90% interval" : WORDS.classScore.toLowerCase());
  fill("frame-classes", ...worstClasses(frame).flatMap(classRows));
  fill("paths", ...numbers(...Object.entries(scene?.paths ?? {})));
}

function showSidebar(shown) {
  for (const show of [showSelection, showSuspects, showFrame]) show(shown);
}
