// What is drawn on a plane, for the stage and the cards alike.
// Contexts count in the plane's pixels, which need not be square. `dots` is a screen pixel's [width, height] in them.
"use strict";

const MARGIN = [24, 16];

/** The screen's [x, y] scale and the corner's [left, top], for a plane in a view of this [width, height]. */
function placement({ width, height, aspect }, view, zoom, middle, margin = [0, 0]) {
  const across = zoom * Math.min((view[0] - margin[0]) / width, (view[1] - margin[1]) / (height * aspect));
  const scale = [across, across * aspect];
  return { scale, corner: [width, height].map((length, axis) => view[axis] / 2 - middle[axis] * length * scale[axis]) };
}

/** Make a context count in the plane's pixels. Gives `dots`. */
function place(context, ...where) {
  const { scale, corner } = placement(...where);
  context.transform(scale[0], 0, 0, scale[1], ...corner);
  return scale.map((factor) => 1 / factor);
}

const inBounds = (middle, zoom) => middle.map((share) => clamp(share, 0.5 / zoom, 1 - 0.5 / zoom));

/** The zoom and middle at which a segment fills about a third of the view. */
function framing(plane, segment) {
  const LEAST_PIXELS = 100; // Across the view. With fewer, nothing can be recognised.
  const [{ width, height, aspect }, { top, left, bottom, right }] = [plane, plane.box(segment.box)];
  const zoom = Math.min(
    width / (3 * (right - left)),
    height / (3 * (bottom - top)),
    Math.max(width, height * aspect) / LEAST_PIXELS,
  );
  return { zoom: Math.max(zoom, 1), middle: [(left + right) / 2 / width, (top + bottom) / 2 / height] };
}

/** Call `draw` with the origin at a point of the plane, in the screen's pixels. */
function onScreen(context, { x, y }, dots, draw) {
  context.save();
  context.transform(dots[0], 0, 0, dots[1], x, y);
  draw();
  context.restore();
}

/** `width` is in the screen's pixels. */
function stroke(context, path, dots, strokeStyle, width) {
  const scaled = new Path2D();
  scaled.addPath(path, new DOMMatrix().scale(1 / dots[0], 1 / dots[1]));
  onScreen(context, { x: 0, y: 0 }, dots, () =>
    Object.assign(context, { strokeStyle, lineWidth: width, lineCap: "round" }).stroke(scaled),
  );
}

function disc(context, point, dots, radius, fillStyle, strokeStyle, sign = "") {
  onScreen(context, point, dots, () => {
    const path = new Path2D();
    path.arc(0, 0, radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle, strokeStyle, lineWidth: 1 }).fill(path);
    context.stroke(path);
    Object.assign(context, { font: "bold 11px sans-serif", textAlign: "center", textBaseline: "middle" });
    Object.assign(context, { fillStyle: strokeStyle }).fillText(sign, 0, 0);
  });
}

function outlineSegment(context, plane, segment, dots, width) {
  const box = plane.box(segment.box);
  const outline = plane.outline((id) => id === segment.id, box);
  // A large frame shows every n-th pixel, and a speck may fall between them.
  if (plane.scene.step > 1 && box.isCut && !plane.shows(segment))
    outline.rect(box.left, box.top, box.right - box.left, box.bottom - box.top);
  stroke(context, outline, dots, "#000", 2.25 * width);
  stroke(context, outline, dots, "#fff", width);
}

const TAG = { font: "12px sans-serif", height: 16, padding: 3 };
const tagWidth = (context, text) =>
  Object.assign(context, { font: TAG.font }).measureText(text).width + 2 * TAG.padding;

/** White text on a dark ground, centred on the point. */
function drawTag(context, point, dots, text) {
  const width = tagWidth(context, text);
  onScreen(context, point, dots, () => {
    Object.assign(context, { fillStyle: "#000b" }).fillRect(-width / 2, -TAG.height / 2, width, TAG.height);
    Object.assign(context, { fillStyle: "#fff", textAlign: "center", textBaseline: "middle" }).fillText(text, 0, 1);
  });
}

/** The classes' names from [class, anchor] pairs: the widest regions first, as far as there is room. */
function drawNames(context, anchors, dots) {
  const LEAST_DEPTH = 7; // In the screen's pixels. A name would hide a thinner region.
  const taken = [];
  const roomy = [...anchors].filter(([index, { depth }]) => isDrawn(index) && depth / dots[0] >= LEAST_DEPTH);
  for (const [index, anchor] of roomy.sort((a, b) => b[1].depth - a[1].depth)) {
    const [x, y, width] = [anchor.x / dots[0], anchor.y / dots[1], tagWidth(context, classNames[index])];
    if (taken.some((tag) => Math.abs(tag.x - x) < (tag.width + width) / 2 && Math.abs(tag.y - y) < TAG.height))
      continue;
    taken.push({ x, y, width });
    drawTag(context, anchor, dots, classNames[index]);
  }
}

function drawMissed(context, plane, dots) {
  for (const { top, left, bottom, right, score, class: index } of missedIn(plane).reverse()) {
    const [path, text] = [
      new Path2D(),
      `${classNames[index]} ${isAssessed ? `${Math.round(100 * score)}%` : decimal(score)}`,
    ];
    path.rect(left, top, right - left, bottom - top);
    stroke(context, path, dots, "#000", 4);
    stroke(context, path, dots, css(classColours()[index]), 2);
    const [reach, rise] = [(tagWidth(context, text) / 2) * dots[0], (TAG.height / 2 + 2) * dots[1]];
    drawTag(context, { x: Math.min(left + reach, plane.width - reach), y: Math.max(top - rise, rise) }, dots, text);
  }
}

function drawGraph(context, plane, dots) {
  Object.assign(context, { fillStyle: "#0004" }).fillRect(0, 0, plane.width, plane.height);
  stroke(context, plane.borders, dots, "#fff3", 1);
  stroke(context, edgePath(plane), dots, "#fffb", 1);
  for (const segment of plane.segments)
    disc(
      context,
      plane.anchor(segment),
      dots,
      2 + Math.log10(segment.size) * 1.4,
      css(classColours()[segment.class]),
      "#000",
    );
}

/** The graph's edges in the plane: all, or those of one segment. */
function edgePath(plane, segment) {
  const path = new Path2D();
  for (const pair of plane.scene.edges) {
    const ends = pair.map((id) => plane.scene.segments[id]);
    if (!ends.every(plane.shows) || (segment && !ends.includes(segment))) continue;
    const [from, to] = ends.map((end) => plane.anchor(end));
    path.moveTo(from.x, from.y);
    path.lineTo(to.x, to.y);
  }
  return path;
}

/** Diagonal stripes that keep their size on the screen at any zoom. */
function hatching(context, dots) {
  const tile = element("canvas", { width: 6, height: 6 });
  stroke(tile.getContext("2d"), new Path2D("M-1 1 l2 -2 M0 6 l6 -6 M5 7 l2 -2"), [1, 1], "#000", 1.6);
  const pattern = context.createPattern(tile, "repeat");
  pattern.setTransform(new DOMMatrix().scale(...dots));
  return pattern;
}
