// A plane on the screen, with zoom and pan. Highlights have their own canvas, so hovering redraws little.
"use strict";

const stage = {
  MOST_ZOOM: 64,
  plane: null,
  layer: null,
  zoom: 1,
  middle: [0.5, 0.5], // The point of the frame, in shares of its sides, that lies in the middle of the stage.

  /** The selected segment gets no paint, since the reader is to judge what lies under it. */
  show(plane, layer, selected) {
    Object.assign(this, { plane, layer });
    const bare = layer.segmented && selected;
    const painted = (colour) => plane.painted((segment, pixel) => segment !== bare && colour(segment, pixel));
    const [isDropped, BLACK] = [threshold.dropping(), [0, 0, 0]];
    this.overlay = plane && layer.colour && painted(layer.colour(plane));
    this.dropped = plane && layer.segmented && !inRound() && painted((segment) => isDropped(segment) && BLACK);
    this.draw();
  },

  get where() {
    return [this.plane, [byId("stage").clientWidth, byId("stage").clientHeight], this.zoom, this.middle, MARGIN];
  },

  /** A point of the stage in the plane's pixels. */
  toPlane(...point) {
    const { scale, corner } = placement(...this.where);
    return point.map((position, axis) => (position - corner[axis]) / scale[axis]);
  },

  setView(zoom, middle = this.middle) {
    this.zoom = clamp(zoom, 1, this.MOST_ZOOM);
    this.middle = inBounds(middle, this.zoom);
    this.draw();
  },

  /** Zoom so that the point under the pointer stays there. */
  zoomAt(factor, x, y) {
    const point = this.toPlane(x, y).map((position, axis) => position / [this.plane.width, this.plane.height][axis]);
    const change = clamp(this.zoom * factor, 1, this.MOST_ZOOM) / this.zoom;
    this.setView(
      this.zoom * change,
      point.map((share, axis) => share + (this.middle[axis] - share) / change),
    );
  },

  pan(...moved) {
    const [{ scale }, sides] = [placement(...this.where), [this.plane.width, this.plane.height]];
    this.setView(
      this.zoom,
      this.middle.map((share, axis) => share - moved[axis] / scale[axis] / sides[axis]),
    );
  },

  /** A cleared context in the plane's pixels, and its `dots`. */
  context(canvas) {
    const context = freshContext(canvas);
    return this.plane && byId("viewer").open ? [context, place(context, ...this.where)] : [];
  },

  draw() {
    const [context, dots] = this.context(byId("picture"));
    announce("drawn");
    if (!context) return;
    const { plane, layer } = this;
    if (this.dropped) {
      Object.assign(context, { globalAlpha: opacity(), imageSmoothingEnabled: false }).drawImage(this.dropped, 0, 0);
      Object.assign(context, {
        globalAlpha: 1,
        globalCompositeOperation: "source-in",
        fillStyle: hatching(context, dots),
      });
      context.fillRect(0, 0, plane.width, plane.height);
    }
    // Everything else goes underneath the hatching, from the top down.
    context.globalCompositeOperation = "destination-over";
    if (layer.segmented) stroke(context, plane.borders, dots, "#0007", Math.min(1, 0.6 / dots[0]));
    if (this.overlay)
      Object.assign(context, { globalAlpha: opacity(), imageSmoothingEnabled: dots[0] > 1 }).drawImage(
        this.overlay,
        0,
        0,
      );
    Object.assign(context, {
      globalAlpha: 1,
      imageSmoothingEnabled: true,
      filter: this.overlay ? "grayscale(1)" : "none",
    });
    context.drawImage(plane.image, 0, 0, plane.width, plane.height);
    Object.assign(context, { globalCompositeOperation: "source-over", filter: "none" });
    layer.draw?.(context, plane, dots);
  },

  /** Outline the segment that keys would mark, and faintly another under the pointer. Put a sign on the marked. */
  highlight(target, hovered, marked) {
    const [[context, dots], { plane }] = [this.context(byId("highlight")), this];
    if (!context) return;
    for (const segment of new Set([hovered, target].filter(Boolean))) {
      outlineSegment(context, plane, segment, dots, segment === target ? 2 : 0.7);
      if (this.layer.needs === "edges") stroke(context, edgePath(plane, segment), dots, "#f0e442", 2);
    }
    for (const segment of plane.segments.filter(({ id }) => marked[id])) {
      const { mark } = marked[segment.id];
      disc(
        context,
        plane.anchor(segment),
        dots,
        8,
        mark === "accept" ? "#0b66b2" : "#b84a00",
        "#fff",
        marks.SIGNS[mark],
      );
    }
  },
};

new ResizeObserver(() => stage.draw()).observe(byId("stage"));
