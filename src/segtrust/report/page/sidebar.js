// The numbers beside the picture, and those of one segment.
"use strict";

const sizeOf = (segment) =>
  segment.size_mm3 == null
    ? `${whole(segment.size)} ${segment.box.length === 6 ? "voxels" : "px"}`
    : `${whole(+segment.size_mm3.toPrecision(4))} mm³`;

function describe(segment) {
  const heading = element(
    "div.heading",
    classSwatch(segment.class),
    element("b.name", classNames[segment.class]),
    element("span.quiet", `#${segment.id} · ${sizeOf(segment)}`),
  );
  const values = numbers(
    [words.doubt, decimal(doubtOf(segment))],
    calibrated && [words.quality, decimal(segment.iou_estimate)],
    calibrated && ["90% interval", `${decimal(segment.iou_low)} to ${decimal(segment.iou_high)}`],
    "iou" in segment && ["True IoU", segment.iou == null ? "unlabelled" : decimal(segment.iou)],
  );
  const reasons = segment.reasons.map((reason) => element("li", reason));
  const why = element("div", element("span.quiet", "What lowered its score"), element("ul.reasons", ...reasons));
  return [heading, element("dl.numbers", ...values), reasons.length ? why : ""];
}

/** The segments with the most area that is expected to be false. */
function suspects(scene) {
  const weight = (segment) => doubtOf(segment) ** 2 * segment.size;
  const candidates = scene?.segments.filter((segment) => !segment.background) ?? [];
  return candidates.sort((a, b) => weight(b) - weight(a)).slice(0, 8);
}

function classRows(frame, index, iou) {
  const { interval, verdict } = frame.details.get(index);
  const note = [verdict, interval && span(interval)].filter(Boolean).join(" · ");
  return [classBar("div", index, iou), note && element("span.quiet.detail", note)];
}

const estimatesOf = (frame) => [
  frame.verdict && ["Verdict", frame.verdict],
  ["Estimated mIoU", decimal(frame.miou)],
  ["Estimated Dice", decimal(frame.dice)],
  ["Soft IoU (baseline)", decimal(frame.softIou)],
  !frame.segments && ["P(nothing is there)", decimal(frame.pNothing)],
  frame.trueMiou != null && ["True mIoU", decimal(frame.trueMiou)],
  ["Expected wrong pixels", percent(frame.error)],
  ["Drift (flagged above 1)", decimal(frame.drift)],
];

function showSidebar({ frame, selected, suspects }) {
  byId("frame-drift").hidden = !frame.drifted && !folder.drifted;
  byId("frame-numbers").replaceChildren(
    ...numbers(...(calibrated ? estimatesOf(frame) : [[words.quality, decimal(frame.miou)]])),
  );
  byId("frame-marks").replaceChildren(...marks.buttons(frame));
  byId("frame-classes").replaceChildren(...worstClasses(frame).flatMap(([index, iou]) => classRows(frame, index, iou)));
  byId("selection").hidden = !selected;
  if (selected)
    byId("selection").replaceChildren(...describe(selected), element("div.marks", ...marks.buttons(frame, selected)));
  byId("suspects-heading").hidden = !suspects.length;
  byId("suspects").replaceChildren(
    ...suspects.map((segment) =>
      element(
        "button.suspect",
        { ariaPressed: segment === selected, onclick: () => viewer.visit(segment) },
        classSwatch(segment.class),
        className(segment.class),
        element("span.quiet", sizeOf(segment)),
        element("span", marks.SIGNS[marks.of(frame, segment)]),
        element("span", decimal(doubtOf(segment))),
        calibrated && element("span", decimal(segment.iou_estimate)),
      ),
    ),
  );
}
