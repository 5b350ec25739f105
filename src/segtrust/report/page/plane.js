// One slice of a scene. A 2D frame has only slice 0 of axis 0.
"use strict";

class Plane {
  constructor(scene, axis, index) {
    const [down, across] = [0, 1, 2].filter((each) => each !== axis);
    Object.assign(this, { scene, axis, index, down, across, height: scene.shape[down], width: scene.shape[across] });
    this.aspect = scene.spacing[down] / scene.spacing[across]; // A pixel's height over its width.
    this.isFlipped = scene.upwards === down; // The head belongs at the top.
    for (const name of ["ids", "pError", "labels", "predicted", "grey"])
      this[name] = scene[name] && this.cut(scene[name]);
    this.image = this.grey ? this.canvas((pixel) => Array(3).fill(this.grey[pixel])) : scene.images[0];
    const seen = new Uint8Array(scene.segments.length);
    for (let i = 0; i < this.ids.length; i++) seen[this.ids[i]] = 1;
    this.segments = scene.segments.filter((segment) => seen[segment.id]);
    this.shows = (segment) => seen[segment.id] === 1;
  }

  cut(values) {
    const { scene, width, height } = this;
    if (values.length === width * height && !this.isFlipped) return values;
    const [strides, cut] = [
      [scene.shape[1] * scene.shape[2], scene.shape[2], 1],
      new values.constructor(width * height),
    ];
    for (let y = 0; y < height; y++) {
      const start = this.index * strides[this.axis] + (this.isFlipped ? height - 1 - y : y) * strides[this.down];
      for (let x = 0; x < width; x++) cut[y * width + x] = values[start + x * strides[this.across]];
    }
    return cut;
  }

  /** The pixel's number, or undefined outside the plane. */
  pixelAt(x, y) {
    if (x >= 0 && y >= 0 && x < this.width && y < this.height) return Math.floor(y) * this.width + Math.floor(x);
  }

  predictedAt(pixel) {
    return this.predicted?.[pixel] ?? this.scene.segments[this.ids[pixel]]?.class ?? -1;
  }

  /** A box of the tables in the plane's pixels, and whether the plane cuts it. */
  box(box) {
    const [first, last] = (
      box.length === 4
        ? [
            [0, box[0], box[1]],
            [1, box[2], box[3]],
          ]
        : [box.slice(0, 3), box.slice(3)]
    ).map((corner) => corner.map((position) => position / this.scene.step));
    const rows = [first[this.down], last[this.down]];
    const [top, bottom] = this.isFlipped ? rows.map((row) => this.height - row).reverse() : rows;
    const isCut = first[this.axis] < this.index + 1 && this.index < last[this.axis];
    return { top, bottom, left: first[this.across], right: last[this.across], isCut };
  }

  /** Where a segment's name, sign and node go. Its centre will not do: that may lie off it, or in another slice. */
  anchor(segment) {
    return (this.anchors ??= deepestPoints(this.ids, this.width)).get(segment.id);
  }

  get labelAnchors() {
    return (this.deepestLabels ??= deepestPoints(this.labels, this.width));
  }

  get predictedAnchors() {
    if (!this.predicted) return this.segments.map((segment) => [segment.class, this.anchor(segment)]);
    return (this.deepestPredicted ??= deepestPoints(this.predicted, this.width));
  }

  get borders() {
    return (this.allBorders ??= this.outline((id) => id));
  }

  /** The mean grey of the pixels in each group. */
  meanGrey(groupAt) {
    const [grey, totals] = [(this.grey ??= greyOf(this.image)), new Map()];
    for (let i = 0; i < grey.length; i++) {
      const group = groupAt(i);
      const total = totals.get(group) ?? totals.set(group, [0, 0]).get(group);
      total[0] += grey[i];
      total[1]++;
    }
    return new Map([...totals].map(([group, [total, count]]) => [group, total / count]));
  }

  /** The lines between pixels that `group` tells apart by their segments' ids, which are -1 outside the frame. */
  outline(group, box = { top: 0, left: 0, bottom: this.height, right: this.width }) {
    const { ids, width, height } = this;
    const path = new Path2D();
    const line = (x, y, right, down) => (path.moveTo(x, y), path.lineTo(x + right, y + down));
    for (let y = Math.max(Math.floor(box.top), 0); y <= Math.min(Math.ceil(box.bottom) + 1, height); y++) {
      for (let x = Math.floor(box.left), i = y * width + x; x <= Math.ceil(box.right); x++, i++) {
        const here = x < width && y < height ? ids[i] : -1;
        const left = x > 0 && y < height ? ids[i - 1] : -1;
        const above = y > 0 && x < width ? ids[i - width] : -1;
        if (here !== left && group(here) !== group(left)) line(x, y, 0, 1);
        if (here !== above && group(here) !== group(above)) line(x, y, 1, 0);
      }
    }
    return path;
  }

  /** A canvas whose pixels have the [r, g, b] that `colour(pixel)` gives, or stay clear. */
  canvas(colour) {
    const pixels = new ImageData(this.width, this.height);
    const { data } = pixels;
    for (let i = 0; i < this.ids.length; i++) {
      const rgb = colour(i);
      if (!rgb) continue;
      for (let channel = 0; channel < 3; channel++) data[4 * i + channel] = rgb[channel];
      data[4 * i + 3] = 255;
    }
    const canvas = element("canvas", { width: this.width, height: this.height });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    return canvas;
  }

  /** The same by `colour(segment, pixel)`, for the pixels that have data. */
  painted(colour) {
    const { ids, scene } = this;
    return this.canvas((pixel) => ids[pixel] >= 0 && colour(scene.segments[ids[pixel]], pixel));
  }
}

/** For each value, { x, y, depth } of its pixel that is farthest from any other value. */
function deepestPoints(values, width) {
  const [depths, found, count] = [new Uint16Array(values.length), new Map(), values.length];
  const beside = (i, other, isInside) => (isInside && values[other] === values[i] ? depths[other] : 0);
  for (let i = 0; i < count; i++)
    depths[i] = 1 + Math.min(beside(i, i - 1, i % width), beside(i, i - width, i >= width));
  for (let i = count - 1, value, best; i >= 0; i--) {
    const after = Math.min(beside(i, i + 1, (i + 1) % width), beside(i, i + width, i + width < count));
    const depth = (depths[i] = Math.min(depths[i], 1 + after));
    if (values[i] !== value) best = found.get((value = values[i])) ?? found.set(value, { depth: 0 }).get(value);
    if (depth > best.depth) Object.assign(best, { depth, x: (i % width) + 0.5, y: Math.floor(i / width) + 0.5 });
  }
  return found;
}
