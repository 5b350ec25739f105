// The frames, and the small parts that every view is built from. Users' text only ever becomes text nodes.
"use strict";

const frames = frameRows.map((row) => {
  const frame = Object.fromEntries(folder.fields.map((name, column) => [name, row[column]]));
  const [flat, share] = [frame.classes, (units) => (units < 0 ? null : units / folder.units)];
  frame.classes = new Map();
  // Six numbers for each class, as class_entries in report/review.py packs them.
  for (let i = 0; i < flat.length; i += 6) {
    const [index, score, low, high, truth, passes] = flat.slice(i, i + 6);
    const interval = low < 0 ? null : [low, high].map(share);
    const verdict = frame.verdict && (passes ? "pass" : "review");
    frame.classes.set(index, { score: share(score), interval, truth: share(truth), verdict });
  }
  return frame;
});
const framesByKey = new Map(frames.map((frame) => [frame.key, frame]));
const hasTruth = frames.some((frame) => frame.truth != null);
const classNames = folder.classNames.map((name, index) => (name === String(index) ? `class ${index}` : name));
const nameOf = (index) => classNames[index] ?? "unlabelled";

const byId = (id) => document.getElementById(id);
const announce = (name) => document.dispatchEvent(new Event(name));
const whole = (value) => value.toLocaleString("en");
const decimal = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));
const span = ([low, high], digits) => `${decimal(low, digits)} to ${decimal(high, digits)}`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const joined = (...texts) => texts.filter(Boolean).join(" · ");
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const css = (rgb) => `rgb(${rgb})`;
const onRamp = (ramp, share) => ramp[Math.round(255 * clamp(share, 0, 1))];

/** element("span.quiet", { title }, "text", child): properties are optional, and false children are left out. */
function element(selector, ...children) {
  const [tag, ...names] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...names);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.filter(Boolean));
  return node;
}

const fill = (id, ...children) => byId(id).replaceChildren(...children.filter(Boolean));
const cells = (...texts) => texts.filter(Boolean).map((text) => element("span.cell", text));
const swatch = (rgb) => element("span.swatch", { style: `background: ${css(rgb)}` });
const classSwatch = (index) => element("span.swatch", { style: `background: var(--class-${index})` });
const className = (index) => element("span.name", { title: nameOf(index) }, nameOf(index));

/** A class with its score as a bar, and then further columns. A line on the bar is the truth. */
function classBar(tag, index, { score, truth }, ...columns) {
  const style = `width: ${100 * asShown(score)}%; background: ${css(onRamp(folder.quality, score))}`;
  const line = truth != null && element("u", { style: `left: calc(${truth} * (100% - 2px))` });
  const parts = [classSwatch(index), className(index), element("span.track", element("i", { style }), line)];
  return element(`${tag}.bar`, ...parts, ...cells(decimal(asShown(score)), ...columns));
}

const worstClasses = (frame) => [...frame.classes].sort((a, b) => a[1].score - b[1].score);

function rampLegend(title, ramp, painted = (rgb) => rgb) {
  const stops = ramp.filter((_, index) => index % 17 === 0).map((rgb) => css(painted(rgb)));
  const bar = element("span.ramp", { style: `background: linear-gradient(90deg, ${stops})` });
  return element("span", `${title}\u2002 0`, bar, "1");
}

/** The scale that segments are painted by. */
const qualityLegend = (painted) =>
  isAssessed
    ? rampLegend("Estimated IoU", folder.quality, painted)
    : rampLegend(WORDS.doubt, folder.quality.toReversed(), painted);

/** A definition list's children from [term, value] pairs. False pairs, and those without a value, are left out. */
const numbers = (...pairs) =>
  pairs.filter((pair) => pair?.[1]).flatMap(([term, value]) => [element("dt", term), element("dd", value)]);

/** A segment's row as report/scene.py names its columns, with what every kind of page has under one name. */
function asSegment(row) {
  // The numbers were float32, and must meet a threshold exactly as they did in the tables.
  const doubt = Math.fround(row[folder.doubt]);
  return { ...row, doubt, quality: isAssessed ? Math.fround(row.iou_estimate) : 1 - doubt };
}

const sizeOf = (segment) =>
  segment.size_mm3 == null
    ? `${whole(segment.size)} ${folder.dimensions === 3 ? "voxels" : "px"}`
    : `${whole(+segment.size_mm3.toPrecision(4))} mm³`;

/** A canvas's context, cleared and sized for the screen, that draws in CSS pixels. */
function freshContext(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** Say why a key did nothing. */
function toast(text) {
  const SHOWN_MS = 3000;
  byId("toast").textContent = text;
  for (const isOpen of [false, true]) byId("toast").togglePopover(isOpen); // Opening it anew lifts it above the viewer.
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => byId("toast").togglePopover(false), SHOWN_MS);
}
