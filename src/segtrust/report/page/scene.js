// One frame's pixels and segments, loaded on demand.
// A page on disk may not fetch files, so they come as a script, which hands its data to `receiveScene`.
"use strict";

const arrived = new Map();
const receiveScene = (key, data) => arrived.set(key, data);

async function inflate(packed) {
  if (!packed) return null;
  const bytes = Uint8Array.from(atob(packed.data), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new { uint8: Uint8Array, int16: Int16Array, int32: Int32Array }[packed.type](
    await new Response(stream).arrayBuffer(),
  );
}

async function decode(source) {
  const image = element("img", { src: source });
  await image.decode();
  return image;
}

async function loadScene(frame) {
  const script = element("script", { src: `${folder.pictures}/${frame.key}.js` });
  const data = await new Promise((resolve, reject) => {
    script.onload = () => resolve(arrived.get(frame.key));
    script.onerror = reject;
    document.head.append(script);
  }).finally(() => {
    script.remove();
    arrived.delete(frame.key);
  });
  const [ids, pError, labels] = await Promise.all([data.ids, data.pError, data.labels].map(inflate));
  const images = await Promise.all(data.images.map(decode));
  const columns = Object.entries(data.segments);
  const segments = data.segments.id.map((_, row) =>
    Object.fromEntries(columns.map(([name, values]) => [name, values[row]])),
  );
  return { ...data, ids, pError, labels, images, segments };
}

/** One slice of a scene. A 2D frame has only slice 0. */
class Plane {
  constructor(scene, index) {
    [, this.height, this.width] = scene.shape;
    const cut = (values) => values?.subarray(index * this.width * this.height, (index + 1) * this.width * this.height);
    Object.assign(this, { scene, index, image: scene.images[index] });
    [this.ids, this.pError, this.labels] = [scene.ids, scene.pError, scene.labels].map(cut);
    const seen = new Uint8Array(scene.segments.length);
    for (const id of this.ids) seen[id] = 1;
    this.segments = scene.segments.filter((segment) => seen[segment.id]);
    this.shows = (segment) => seen[segment.id] === 1;
    this.borders = this.outline((id) => id);
  }

  segmentAt(x, y) {
    const inside = x >= 0 && y >= 0 && x < this.width && y < this.height;
    return inside ? this.scene.segments[this.ids[Math.floor(y) * this.width + Math.floor(x)]] : undefined;
  }

  /** [x, y] of a segment's centre. */
  centre(segment) {
    return [segment.centre.at(-1), segment.centre.at(-2)].map((position) => (position + 0.5) / this.scene.step);
  }

  /** The lines between pixels that `group` tells apart by their segments' ids, which are -1 outside the frame. */
  outline(group) {
    const { ids, width, height } = this;
    const path = new Path2D();
    const line = (x, y, right, down) => (path.moveTo(x, y), path.lineTo(x + right, y + down));
    for (let y = 0; y <= height; y++) {
      for (let x = 0, i = y * width; x <= width; x++, i++) {
        const here = x < width && y < height ? ids[i] : -1;
        const left = x > 0 && y < height ? ids[i - 1] : -1;
        const above = y > 0 && x < width ? ids[i - width] : -1;
        if (here !== left && group(here) !== group(left)) line(x, y, 0, 1);
        if (here !== above && group(here) !== group(above)) line(x, y, 1, 0);
      }
    }
    return path;
  }

  /** A canvas whose pixels have the [r, g, b] that `colour(segment, pixel)` gives, or stay clear. */
  painted(colour) {
    const pixels = new ImageData(this.width, this.height);
    const { data } = pixels;
    this.ids.forEach((id, i) => {
      const rgb = id >= 0 && colour(this.scene.segments[id], i);
      if (!rgb) return;
      for (let channel = 0; channel < 3; channel++) data[4 * i + channel] = rgb[channel];
      data[4 * i + 3] = 255;
    });
    const canvas = element("canvas", { width: this.width, height: this.height });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    return canvas;
  }
}
