// The folder at a glance: drift first, then the estimates and how far the estimator was right in validation.
"use strict";

function showDrift() {
  const flagged = frames.some((frame) => frame.drifted);
  const [heading, ...advice] = folder.driftNotice;
  const button = element("button", { onclick: () => gallery.choose("filter", "drifted") }, "Show them");
  byId("drift").classList.toggle("warning", flagged || folder.drifted);
  byId("drift").append(element("b", heading), element("span", advice.join(" ")), flagged ? button : "");
}

function showNotice() {
  const [heading, ...rest] = folder.notice;
  byId("drift").append(element("b", heading), element("span", rest.join(" ")));
  byId("tiles").hidden = true;
}

function showVerdicts() {
  const button = element("button", { onclick: () => gallery.choose("filter", "review") }, "Show those to review");
  byId("verdicts").hidden = !folder.verdicts;
  byId("verdicts").append(element("b", "Verdicts"), element("span", `${folder.verdicts}.`), button);
}

function showFailures() {
  const summary = element(
    "summary",
    element("b", `${counted(folder.failures, "frame")} could not be assessed.`),
    " All are in failed.csv.",
  );
  byId("failed").hidden = !folder.failures;
  byId("failed").append(summary, element("ul", ...folder.failed.map((reason) => element("li", reason))));
}

function showTiles() {
  const tile = (title, value, ...notes) =>
    element(
      "div.panel",
      element("span", title),
      element("b", value),
      ...notes.map((note) => note && element("span.quiet", note)),
    );
  const scored = (title, name, unit, prefix, baseline) => {
    const { intervals, [name]: ours, [prefix + name]: theirs } = folder.validation;
    const interval = intervals[name] ? `, ${span(intervals[name])}` : "";
    return tile(title, decimal(ours), unit + interval, theirs != null && `${baseline}: ${decimal(theirs)}`);
  };
  const total = (name) => sum(frames.map((frame) => frame[name]));
  const group = (title, ...tiles) =>
    element(
      "div.tiles",
      { style: `flex: ${tiles.length} 1 ${200 * tiles.length}px` },
      element("h2.quiet", title),
      ...tiles,
    );
  const truth = folder.trueMiou == null ? `over ${counted(frames.length, "frame")}` : `true: ${decimal(folder.trueMiou)}`;
  const estimates = [
    tile("Estimated mIoU", decimal(folder.miou), folder.interval && `90% interval ${span(folder.interval)}`, truth),
    tile("Expected wrong pixels", percent(total("error") / frames.length), "mean of the frames"),
    tile("Likely false segments", whole(total("doubtful")), `of ${whole(total("segments"))}, P(false) > 0.5`),
  ];
  const validation = [
    scored("Finds false segments", "auroc", "AUROC", "probability_", "highest probability"),
    scored("Estimates their IoU", "r2", "R²", "probability_", "highest probability"),
    scored("Ranks frames", "spearman", "Spearman", "soft_", "soft IoU"),
  ];
  byId("tiles").append(
    group("These frames", ...estimates),
    group(`The estimator, validated on ${counted(folder.validation.frames, "labelled frame")}`, ...validation),
  );
}

function showClasses() {
  const bars = folder.classes
    .toSorted((a, b) => a.iou - b.iou)
    .map(({ index, iou, dice }) => {
      const bar = classBar("button", index, iou);
      if (calibrated) bar.append(element("span.quiet", decimal(dice)));
      bar.onclick = () => gallery.choose("class-filter", byId("class-filter").value === String(index) ? "" : index);
      document.addEventListener("listed", () => (bar.ariaPressed = byId("class-filter").value === String(index)));
      return bar;
    });
  byId("classes").append(...bars);
}

const axis = () => element("div.axis", ...["0", "0.25", "0.5", "0.75", "1"].map((tick) => element("span", tick)));

/** Columns over 0..1. `colour` takes the middle of a column. */
function histogram(counts, noun, colour) {
  const tallest = Math.max(...counts, 1);
  const columns = counts.map((count, index) => {
    const title = `${decimal(index / counts.length)} to ${decimal((index + 1) / counts.length)}: ${counted(count, noun)}`;
    const height = count && Math.max((100 * count) / tallest, 1.5);
    return element("i", { title, style: `height: ${height}%; background: ${colour((index + 0.5) / counts.length)}` });
  });
  return [element("div.plot", ...columns), axis()];
}

function showSpread() {
  const labelled = frames.filter((frame) => frame.trueMiou != null);
  if (labelled.length) return showTruth(labelled);
  const counts = Array(40).fill(0);
  for (const frame of frames) counts[Math.min(Math.floor(40 * frame.miou), 39)]++;
  byId("spread").append(...histogram(counts, "frame", (miou) => css(onRamp(folder.quality, miou))));
}

function showTruth(labelled) {
  const error = sum(labelled.map((frame) => Math.abs(frame.miou - frame.trueMiou))) / labelled.length;
  const canvas = element("canvas");
  byId("spread-note").textContent = `true (↑) against estimated (→) mIoU, off by ${decimal(error, 3)}`;
  byId("spread").append(element("div.plot", canvas), axis());
  new ResizeObserver(() => {
    const [context, width, height] = [freshContext(canvas), canvas.clientWidth, canvas.clientHeight];
    context.strokeStyle = "#b5bdca";
    context.stroke(new Path2D(`M0 0 V${height} L${width} 0`));
    context.fillStyle = "#5d6878";
    context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    for (const tick of [0.5, 1]) context.fillText(tick, 5, (1 - tick) * height + 10 * tick);
    for (const frame of labelled) {
      context.fillStyle = frame.drifted ? "#e69f00cc" : "#0b66b288";
      context.beginPath();
      context.arc(frame.miou * width, (1 - frame.trueMiou) * height, labelled.length > 1000 ? 1.5 : 3, 0, 7);
      context.fill();
    }
  }).observe(canvas);
}

function showDoubt() {
  // Entry i counts the segments with P(false) in ((i - 1) / 100, i / 100], and sums their probabilities.
  const { counts, sums = [] } = folder.doubt;
  const last = Math.floor(100 * threshold.value + 1e-6);
  const [kept, expected] = [counts, sums].map((values) => sum(values.slice(0, last + 1)));
  const columns = Array.from({ length: 20 }, (_, index) => sum(counts.slice(index && 5 * index + 1, 5 * index + 6)));
  byId("doubt").replaceChildren(
    ...histogram(columns, "segment", (p) => (p <= threshold.value ? "#4575b4" : "#d5dae3")),
  );
  const promise = calibrated ? `, about ${percent(expected / kept)} of those false` : "";
  byId("kept").textContent = kept ? `Keeps ${percent(kept / sum(counts))} of segments${promise}.` : "Keeps no segment.";
}

document.addEventListener("threshold", showDoubt);
const headings = calibrated ? [showDrift, showVerdicts, showTiles] : [showNotice];
for (const show of [...headings, showFailures, showClasses, showSpread, showDoubt]) show();
