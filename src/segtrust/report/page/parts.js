// The frames, and the small parts that every view is built from. Users' text only ever becomes text nodes.
"use strict";

const frames = frameRows.map((row) => {
  const [name, key, pictured, drifted, segments, doubtful, miou, dice, trueMiou, drift, error] = row;
  const [softIou, pNothing, verdict, flat] = row.slice(11);
  // Five whole numbers for each class: its index, its IoU and that one's interval in percent (or -1), and if it passes.
  const [classes, details] = [new Map(), new Map()];
  for (let i = 0; i < flat.length; i += 5) {
    classes.set(flat[i], flat[i + 1] / 100);
    const interval = flat[i + 2] < 0 ? null : [flat[i + 2] / 100, flat[i + 3] / 100];
    details.set(flat[i], { interval, verdict: verdict && (flat[i + 4] ? "pass" : "review") });
  }
  const estimates = { miou, dice, softIou, pNothing, verdict, classes, details };
  return { name, key, pictured, drift, drifted, error, segments, doubtful, trueMiou, ...estimates };
});
// Without labels, `miou` and the classes' values are scores, and segments have a suspicion and no estimates.
const { calibrated, words } = folder;
const doubtOf = (segment) => segment.p_false ?? segment.suspicion;
const classNames = folder.classNames.map((name, index) => (name === String(index) ? `class ${index}` : name));

const byId = (id) => document.getElementById(id);
const announce = (name) => document.dispatchEvent(new Event(name));
const whole = (value) => value.toLocaleString("en");
const decimal = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));
const span = ([low, high], digits) => `${decimal(low, digits)} to ${decimal(high, digits)}`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const css = (rgb) => `rgb(${rgb})`;
const onRamp = (ramp, share) => ramp[Math.round(255 * share)];

/** element("span.quiet", { title }, "text", child): properties are optional, and false children are left out. */
function element(selector, ...children) {
  const [tag, ...names] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...names);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.filter(Boolean));
  return node;
}

const swatch = (rgb) => element("span.swatch", { style: `background: ${css(rgb)}` });
const classSwatch = (index) => element("span.swatch", { style: `background: var(--class-${index})` });
const className = (index) => element("span.name", { title: classNames[index] }, classNames[index]);

function classBar(tag, index, iou) {
  const fill = element("i", { style: `width: ${100 * iou}%; background: ${css(onRamp(folder.quality, iou))}` });
  const parts = [classSwatch(index), className(index), element("span.track", fill)];
  return element(`${tag}.bar`, ...parts, element("span", decimal(iou)));
}

const worstClasses = (frame) => [...frame.classes].sort((a, b) => a[1] - b[1]);

function rampLegend(title, ramp) {
  const stops = ramp.filter((_, index) => index % 17 === 0).map(css);
  return element(
    "span",
    `${title}\u2002 0`,
    element("span.ramp", { style: `background: linear-gradient(90deg, ${stops})` }),
    "1",
  );
}

const segmentLegend = () =>
  calibrated ? rampLegend(words.quality, folder.quality) : rampLegend(words.doubt, folder.quality.toReversed());

/** A definition list's children from [term, value] pairs. False pairs are left out. */
const numbers = (...pairs) =>
  pairs.filter(Boolean).flatMap(([term, value]) => [element("dt", term), element("dd", value)]);

/** A canvas's context, cleared and sized for the screen, that draws in CSS pixels. */
function freshContext(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

let classColours;
function useColours(colours) {
  classColours = colours;
  colours.forEach((rgb, index) => document.body.style.setProperty(`--class-${index}`, css(rgb)));
}
useColours(folder.safeColours);

/** The largest P(false), or suspicion, to keep. The overview and the viewer each have a slider for it. */
const threshold = {
  value: folder.threshold,
  set(value) {
    this.value = clamp(value, 0, 1);
    for (const slider of document.querySelectorAll(".threshold")) {
      slider.value = this.value;
      slider.nextElementSibling.value = decimal(this.value);
    }
    announce("threshold");
  },
};
for (const slider of document.querySelectorAll(".threshold")) slider.oninput = () => threshold.set(+slider.value);
threshold.set(threshold.value);
