// Drawing a plane on the screen, with zoom and pan. Highlights have their own canvas, so hovering redraws little.
"use strict";

const isDropped = (segment) => !segment.background && doubtOf(segment) > threshold.value;

const stage = {
  plane: null,
  layer: null,
  zoom: 1,
  middle: [0.5, 0.5], // The point of the frame, in shares of its sides, that lies in the middle of the stage.

  show(plane, layer) {
    Object.assign(this, { plane, layer });
    this.overlay = plane && layer.colour && plane.painted(layer.colour(plane));
    this.dropped = plane && layer.segmented && plane.painted((segment) => isDropped(segment) && [0, 0, 0]);
    this.draw();
  },

  /** [scale, left, top], from the plane's pixels to the stage's. */
  placement() {
    const [{ width, height }, { clientWidth, clientHeight }] = [this.plane, byId("stage")];
    const scale = this.zoom * Math.min((clientWidth - 24) / width, (clientHeight - 16) / height);
    return [
      scale,
      clientWidth / 2 - this.middle[0] * width * scale,
      clientHeight / 2 - this.middle[1] * height * scale,
    ];
  },

  toPlane(x, y) {
    const [scale, left, top] = this.placement();
    return [(x - left) / scale, (y - top) / scale];
  },

  look(zoom, middle = this.middle) {
    this.zoom = clamp(zoom, 1, 64);
    this.middle = middle.map((share) => clamp(share, 0.5 / this.zoom, 1 - 0.5 / this.zoom));
    this.draw();
  },

  /** Zoom so that the point under the pointer stays there. */
  zoomAt(factor, x, y) {
    const point = this.toPlane(x, y).map((position, axis) => position / [this.plane.width, this.plane.height][axis]);
    const change = clamp(this.zoom * factor, 1, 64) / this.zoom;
    this.look(
      this.zoom * change,
      point.map((share, axis) => share + (this.middle[axis] - share) / change),
    );
  },

  pan(right, down) {
    const [scale] = this.placement();
    this.look(this.zoom, [
      this.middle[0] - right / scale / this.plane.width,
      this.middle[1] - down / scale / this.plane.height,
    ]);
  },

  /** Fill about a third of the stage with the segment. */
  approach(segment) {
    const { width, height, scene } = this.plane;
    const half = segment.box.length / 2;
    const [top, left, bottom, right] = [half - 2, half - 1, -2, -1].map((index) => segment.box.at(index) / scene.step);
    const zoom = Math.min(width / (3 * (right - left)), height / (3 * (bottom - top)), width / 120);
    this.look(zoom, [(left + right) / 2 / width, (top + bottom) / 2 / height]);
  },

  /** A cleared context in the plane's pixels, and the size there of one pixel of the screen. */
  context(canvas) {
    const context = freshContext(canvas);
    if (!this.plane || !byId("viewer").open) return [];
    const [scale, left, top] = this.placement();
    context.transform(scale, 0, 0, scale, left, top);
    context.lineCap = "round";
    return [context, 1 / scale];
  },

  draw() {
    const [context, dot] = this.context(byId("picture"));
    announce("drawn");
    if (!context) return;
    const { image, width, height, borders } = this.plane;
    if (this.dropped) {
      Object.assign(context, { globalAlpha: +byId("opacity").value, imageSmoothingEnabled: false });
      context.drawImage(this.dropped, 0, 0);
      context.globalAlpha = 1;
      this.fill(context, "source-in", hatching(context, dot));
    }
    // Everything else goes underneath the hatching, from the top down.
    context.globalCompositeOperation = "destination-over";
    if (this.layer.segmented) stroke(context, borders, "#0007", Math.min(dot, 0.6));
    if (this.overlay) {
      Object.assign(context, { globalAlpha: +byId("opacity").value, imageSmoothingEnabled: dot > 1 });
      context.drawImage(this.overlay, 0, 0);
    }
    Object.assign(context, {
      globalAlpha: 1,
      imageSmoothingEnabled: true,
      filter: this.overlay ? "grayscale(1)" : "none",
    });
    context.drawImage(image, 0, 0, width, height);
    Object.assign(context, { globalCompositeOperation: "source-over", filter: "none" });
    if (this.layer.graph) this.drawGraph(context, dot);
    if (this.layer.boxes) this.drawMissed(context, dot);
  },

  drawMissed(context, dot) {
    context.font = `${13 * dot}px sans-serif`;
    for (const each of missedIn(this.plane).reverse()) {
      const [top, left, bottom, right] = each.box;
      const [path, text] = [new Path2D(), `${classNames[each.class]} ${each.strength}`];
      path.rect(left, top, right - left, bottom - top);
      stroke(context, path, "#000", 4 * dot);
      stroke(context, path, css(classColours[each.class]), 2 * dot);
      const width = context.measureText(text).width + 6 * dot;
      const [x, y] = [Math.min(left, this.plane.width - width), Math.max(top - 19 * dot, 0)];
      context.fillStyle = "#000c";
      context.fillRect(x, y, width, 17 * dot);
      context.fillStyle = "#fff";
      context.fillText(text, x + 3 * dot, y + 13 * dot);
    }
  },

  fill(context, operation, style) {
    Object.assign(context, { globalCompositeOperation: operation, fillStyle: style });
    context.fillRect(0, 0, this.plane.width, this.plane.height);
  },

  drawGraph(context, dot) {
    this.fill(context, "source-over", "#0004");
    stroke(context, this.plane.borders, "#fff3", dot);
    stroke(
      context,
      this.edges(() => true),
      "#fffb",
      dot,
    );
    for (const segment of this.plane.segments) {
      const radius = 2 + Math.log10(segment.size) * 1.4;
      disc(context, this.plane.centre(segment), radius * dot, css(classColours[segment.class]), "#000", dot);
    }
  },

  edges(wanted) {
    const [{ plane }, path] = [this, new Path2D()];
    for (const pair of plane.scene.edges) {
      const ends = pair.map((id) => plane.scene.segments[id]);
      if (!ends.every(plane.shows) || !ends.some(wanted)) continue;
      path.moveTo(...plane.centre(ends[0]));
      path.lineTo(...plane.centre(ends[1]));
    }
    return path;
  },

  /** Outline the given segments, and put a sign on each one that has a mark. */
  highlight(segments, marked) {
    const [context, dot] = this.context(byId("highlight"));
    if (!context) return;
    for (const segment of segments.filter(Boolean)) {
      const outline = this.plane.outline((id) => id === segment.id);
      stroke(context, outline, "#000", 4.5 * dot);
      stroke(context, outline, "#fff", 2 * dot);
      if (this.layer.graph)
        stroke(
          context,
          this.edges((end) => end === segment),
          "#f0e442",
          2 * dot,
        );
    }
    Object.assign(context, { font: `bold ${11 * dot}px sans-serif`, textAlign: "center", textBaseline: "middle" });
    for (const segment of this.plane.segments.filter(({ id }) => marked[id])) {
      const [{ mark }, centre] = [marked[segment.id], this.plane.centre(segment)];
      disc(context, centre, 8 * dot, mark === "accept" ? "#0b66b2" : "#b84a00", "#fff", dot);
      context.fillStyle = "#fff";
      context.fillText(marks.SIGNS[mark], ...centre);
    }
  },
};

function stroke(context, path, strokeStyle, lineWidth) {
  Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
}

function disc(context, centre, radius, fillStyle, strokeStyle, lineWidth) {
  const path = new Path2D();
  path.arc(...centre, radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle }).fill(path);
  stroke(context, path, strokeStyle, lineWidth);
}

/** Diagonal stripes that keep their size on the screen at any zoom. */
function hatching(context, dot) {
  const tile = element("canvas", { width: 6, height: 6 });
  stroke(tile.getContext("2d"), new Path2D("M-1 1 l2 -2 M0 6 l6 -6 M5 7 l2 -2"), "#000", 1.6);
  const pattern = context.createPattern(tile, "repeat");
  pattern.setTransform(new DOMMatrix().scale(dot));
  return pattern;
}

new ResizeObserver(() => stage.draw()).observe(byId("stage"));
