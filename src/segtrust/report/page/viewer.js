// The frame view: which frame, slice, layer and segment are shown.
"use strict";

const viewer = {
  position: 0,
  frame: null,
  scene: null,
  plane: null,
  layer: LAYERS[2],
  suspects: [],
  selected: null,
  hovered: null,

  async open(position) {
    const frame = gallery.listed[position];
    if (!frame) return;
    // While it loads, no key or click may act on the last frame's segments.
    Object.assign(this, { position, frame, scene: null, plane: null, suspects: [], selected: null });
    if (!byId("viewer").open) byId("viewer").showModal();
    history.replaceState(null, "", `#${frame.key}`);
    const scene = frame.pictured ? await loadScene(frame).catch(() => null) : null;
    const notice = frame.pictured
      ? `This frame's pictures are missing. Keep the folder ${folder.pictures} beside this page.`
      : "This frame got no pictures. Run again with a larger --pictures to see it.";
    if (this.frame !== frame) return; // The reader has moved on.
    Object.assign(this, { scene, suspects: suspects(scene) });
    Object.assign(byId("notice"), { textContent: notice, hidden: !!scene });
    Object.assign(stage, { zoom: 1, middle: [0.5, 0.5] });
    byId("frame-name").textContent = frame.name;
    byId("position").textContent = `${whole(position + 1)} of ${whole(gallery.listed.length)}`;
    byId("previous").disabled = position === 0;
    byId("next").disabled = position === gallery.listed.length - 1;
    byId("slices").hidden = !(scene?.shape[0] > 1);
    this.slice(scene?.slice);
    showSidebar(this);
  },

  slice(index) {
    const last = this.scene ? this.scene.shape[0] - 1 : 0;
    this.plane = this.scene && new Plane(this.scene, clamp(index, 0, last));
    if (this.plane) {
      Object.assign(byId("slice"), { max: last, value: this.plane.index });
      byId("slice").nextElementSibling.value = this.plane.index * this.scene.step;
    }
    this.hover(null);
    this.show(this.layer);
  },

  offers(layer) {
    return this.scene && (!layer.needs || this.scene[layer.needs]);
  },

  show(wanted) {
    if (this.offers(wanted)) this.layer = wanted;
    const { layer } = this;
    LAYERS.forEach((each, index) => {
      Object.assign(byId("layers").children[index], { hidden: !this.offers(each), ariaPressed: each === layer });
    });
    const hatched = element("span", element("span.swatch.hatched"), "above the threshold");
    const rated = this.scene?.segments.filter((segment) => !segment.background) ?? [];
    byId("legend").replaceChildren(
      ...(this.plane ? [...layer.legend(this.plane), layer.segmented ? hatched : ""] : []),
    );
    byId("frame-kept").textContent = this.scene
      ? `Drops ${whole(rated.filter(isDropped).length)} of ${counted(rated.length, "segment")}`
      : "";
    stage.show(this.plane, layer);
  },

  highlight() {
    stage.highlight([this.selected, this.hovered], this.frame ? marks.all(this.frame) : {});
  },

  hover(segment, x, y) {
    const [tooltip, { clientWidth, clientHeight }] = [byId("tooltip"), byId("stage")];
    tooltip.hidden = !segment;
    if (segment !== this.hovered) {
      this.hovered = segment;
      if (segment) tooltip.replaceChildren(...describe(segment));
      this.highlight();
    }
    if (!segment) return;
    tooltip.style.left = `${x + 20 + tooltip.offsetWidth < clientWidth ? x + 20 : Math.max(x - 20 - tooltip.offsetWidth, 0)}px`;
    tooltip.style.top = `${clamp(y + 12, 0, clientHeight - tooltip.offsetHeight)}px`;
  },

  select(segment) {
    this.selected = segment;
    showSidebar(this);
    this.highlight();
  },

  /** Select a segment and bring it into view. */
  visit(segment) {
    if (!segment) return;
    if (!this.plane.shows(segment)) {
      const voxel = this.scene.ids.indexOf(segment.id);
      if (voxel >= 0) this.slice(Math.floor(voxel / this.plane.ids.length));
    }
    this.hover(null);
    this.select(segment);
    stage.approach(segment);
  },

  press(key) {
    const suspect = this.suspects.indexOf(this.selected);
    const action = {
      arrowleft: () => this.open(this.position - 1),
      arrowright: () => this.open(this.position + 1),
      arrowup: () => this.slice(this.plane?.index + 1),
      arrowdown: () => this.slice(this.plane?.index - 1),
      n: () => this.visit(this.suspects[suspect + 1]),
      p: () => this.visit(this.suspects[suspect - 1]),
      a: () => marks.toggle("accept", this.frame, this.selected),
      r: () => marks.toggle("reject", this.frame, this.selected),
      "[": () => threshold.set(threshold.value - 0.05),
      "]": () => threshold.set(threshold.value + 0.05),
      "+": () => stage.look(stage.zoom * 1.5),
      "=": () => stage.look(stage.zoom * 1.5),
      "-": () => stage.look(stage.zoom / 1.5),
      0: () => stage.look(1),
      escape: this.selected && (() => (this.select(null), stage.look(1))),
      ...Object.fromEntries(LAYERS.map((layer, index) => [index + 1, () => this.show(layer)])),
    }[key];
    action?.();
    return Boolean(action);
  },
};

LAYERS.forEach((layer, index) => {
  byId("layers").append(
    element("button", { onclick: () => viewer.show(layer) }, element("kbd", `${index + 1}`), layer.name),
  );
});
document.addEventListener("drawn", () => viewer.highlight());
document.addEventListener("threshold", () => byId("viewer").open && viewer.show(viewer.layer));
document.addEventListener("marks", () => byId("viewer").open && viewer.select(viewer.selected));
