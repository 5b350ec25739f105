// One frame's pixels and segments, loaded on demand.
// A page on disk may not fetch files, so they come as a script, which hands its data to `receiveScene`.
"use strict";

const KEPT_SCENES = 3;
const scenes = new Map(); // frame key → the promise of its scene, the latest last
const receiveScene = (_, data) => (document.currentScript.received = data);

/** The frame's scene, or null if it has no pictures or they are gone. */
function loadScene(frame) {
  const scene = scenes.get(frame.key) ?? (frame.pictured ? fetchScene(frame).catch(() => null) : Promise.resolve(null));
  scenes.delete(frame.key);
  scenes.set(frame.key, scene);
  if (scenes.size > KEPT_SCENES) scenes.delete(scenes.keys().next().value);
  return scene;
}

async function inflate(packed) {
  if (!packed) return null;
  const bytes = Uint8Array.from(atob(packed.data), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const Values = { uint8: Uint8Array, int16: Int16Array, int32: Int32Array }[packed.type];
  return new Values(await new Response(stream).arrayBuffer());
}

const decode = (src) =>
  new Promise((resolve, onerror) => element("img", { src, onerror, onload: ({ target }) => resolve(target) }));

/** Each pixel's grey, as the overlay lies on it. */
function greyOf(image) {
  const { width, height } = image;
  const context = element("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  const [{ data }, grey] = [context.getImageData(0, 0, width, height), new Uint8ClampedArray(width * height)];
  // The luma weights of CSS's grayscale filter, which the stage applies.
  for (let i = 0; i < grey.length; i++)
    grey[i] = 0.2126 * data[4 * i] + 0.7152 * data[4 * i + 1] + 0.0722 * data[4 * i + 2];
  return grey;
}

async function fetchScene(frame) {
  const script = element("script", { src: `${folder.pictures}/${frame.key}.js` });
  await new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror }))).finally(() =>
    script.remove(),
  );
  const scene = script.received;
  const arrays = ["ids", "pError", "labels", "predicted"].map(
    async (name) => (scene[name] = await inflate(scene[name])),
  );
  [scene.images] = await Promise.all([Promise.all(scene.images.map(decode)), ...arrays]);
  const columns = Object.entries(scene.segments);
  scene.segments = scene.segments.id.map((_, row) =>
    asSegment(Object.fromEntries(columns.map(([name, values]) => [name, values[row]]))),
  );
  scene.suspects = scene.segments.filter((segment) => !segment.background).sort((a, b) => b.weight - a.weight);
  if (folder.dimensions === 3) {
    scene.grey = new Uint8Array(scene.ids.length);
    scene.images.forEach((image, index) => scene.grey.set(greyOf(image), index * image.width * image.height));
  }
  return scene;
}

/** For each slice along an axis, the sum over its voxels of their segments' `values`. */
function profile({ shape, ids }, axis, values) {
  const [totals, stride] = [new Float64Array(shape[axis]), [shape[1] * shape[2], shape[2], 1][axis]];
  for (let i = 0; i < ids.length; i++)
    if (values[ids[i]]) totals[Math.floor(i / stride) % shape[axis]] += values[ids[i]];
  return totals;
}

/** How much that is doubtful each slice holds. */
function doubtProfile(scene, axis) {
  const values = scene.segments.map((segment) => (segment.background ? 0 : segment.weight / segment.size + 1e-6));
  return ((scene.profiles ??= {})[axis] ??= profile(scene, axis, values));
}

/** The slice that shows most of the segment, or without one, most that is doubtful. */
function bestSlice(scene, axis, segment) {
  if (scene.shape[axis] === 1) return 0;
  const totals = segment
    ? profile(
        scene,
        axis,
        scene.segments.map((each) => +(each === segment)),
      )
    : doubtProfile(scene, axis);
  const most = Math.max(...totals);
  if (most) return totals.indexOf(most);
  return segment ? Math.floor(segment.box[axis] / scene.step) : totals.length >> 1;
}
