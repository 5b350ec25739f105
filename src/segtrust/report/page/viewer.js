// The frame view. It follows the state: which frame, segment, axis, slice and layer.
"use strict";

const viewer = {
  position: -1, // In the gallery's list.
  reframes: false, // Whether the next update zooms anew: to the selected segment, or else to the whole frame.
  frame: null, // This and all below are what is on the screen. While another frame loads, they lag behind the state.
  scene: null,
  plane: null,
  selected: null,
  hovered: null,

  get isOpen() {
    return byId("viewer").open;
  },

  get isLoading() {
    return this.frame?.key !== state.now.frame;
  },

  /** What a key would mark: the segment that is outlined, or without one the frame. */
  get target() {
    return this.selected ?? this.hovered;
  },

  open(position) {
    const item = gallery.listed[position];
    if (!item) return toast(position < 0 ? "This is the first of the list." : "This is the last of the list.");
    Object.assign(this, { position, reframes: true });
    state.set({ frame: item.frame.key, segment: item.segment?.id, slice: "" }, !this.isOpen);
  },

  close() {
    state.set(state.FRAME, true);
  },

  /** Select a segment and bring it into view. */
  visit(segment) {
    this.reframes = true;
    state.set({ segment: segment.id, slice: "" });
    if (this.reframes) this.update(); // It was selected already.
  },

  /** Select a segment, or none, and stay where the reader is. */
  select(segment) {
    if (!inRound() && this.plane) state.set({ segment: segment?.id, slice: this.scene.grey && this.plane.index });
  },

  async follow() {
    const frame = framesByKey.get(state.now.frame);
    if (!frame) return this.leave();
    this.locate(frame);
    if (!this.isOpen) byId("viewer").showModal();
    byId("viewer").ariaBusy = this.isLoading;
    if (!this.isLoading) return this.update();
    const scene = await loadScene(frame);
    if (state.now.frame !== frame.key || !this.isLoading) return; // The reader has moved on.
    Object.assign(this, { frame, scene, plane: null, reframes: true });
    byId("viewer").ariaBusy = false;
    byId("frame-name").textContent = frame.name;
    byId("notice").hidden = !!scene;
    byId("notice").textContent = frame.pictured
      ? `This frame's pictures are missing. Keep the folder ${folder.pictures} beside this page.`
      : `This frame got no pictures. Run again with a larger ${isAudit ? "--crops" : "--pictures"} to see it.`;
    this.update();
  },

  /** Find the place in the list, for a state that came from the address. */
  locate(frame) {
    const isHere = (item) => item?.frame === frame;
    const isExact = (item) => isHere(item) && String(item.segment?.id) === state.now.segment;
    if (isHere(gallery.listed[this.position]) && !inRound()) return;
    const exact = gallery.listed.findIndex(isExact);
    this.position = exact >= 0 ? exact : gallery.listed.findIndex(isHere);
  },

  /** All in one step: the dialog's own close event comes later, when the reader may be on another card. */
  leave() {
    if (!this.isOpen) return;
    const item = gallery.listed[this.position];
    byId("viewer").close();
    Object.assign(this, { frame: null, scene: null, plane: null, selected: null, hovered: null });
    stage.show(null, LAYERS[0]);
    gallery.refresh();
    gallery.focus(gallery.listed.includes(item) ? gallery.listed.indexOf(item) : this.position);
  },

  update() {
    const { scene, position } = this;
    const wanted = scene?.segments[state.now.segment];
    this.selected = wanted?.id >= 0 && !wanted.background ? wanted : null;
    byId("viewer").classList.toggle("blind", inRound());
    byId("viewer").classList.toggle("flat", !scene?.grey);
    byId("position").textContent = position < 0 ? "" : `${whole(position + 1)} of ${whole(gallery.listed.length)}`;
    byId("previous").disabled = position <= 0;
    byId("next").disabled = position === gallery.listed.length - 1;
    this.cut();
    if (this.reframes) Object.assign(stage, { zoom: 1, middle: [0.5, 0.5] });
    if (this.reframes && this.selected) {
      const { zoom, middle } = framing(this.plane, this.selected);
      Object.assign(stage, { zoom, middle: inBounds(middle, zoom) });
    }
    this.reframes = false;
    this.hover();
    this.paint();
    showSidebar(this);
  },

  /** Choose the plane. */
  cut() {
    const { scene } = this;
    byId("slices").hidden = !scene?.grey;
    if (!scene) return;
    const axis = scene.grey ? Math.round(state.number("axis", 0, 2) ?? scene.axis) : 0;
    const index = Math.round(state.number("slice", 0, scene.shape[axis] - 1) ?? bestSlice(scene, axis, this.selected));
    this.reframes ||= this.plane?.axis !== axis;
    if (this.plane?.axis !== axis || this.plane.index !== index) this.plane = new Plane(scene, axis, index);
    if (scene.grey) showSlices(this.plane);
  },

  offers(layer) {
    return this.scene && (!layer.needs || this.scene[layer.needs]) && (layer.hidesScores || !inRound());
  },

  paint() {
    const { plane, scene } = this;
    const preferred = [state.now.layer, isAudit ? "Labels" : LAYERS[2].name].map((name) =>
      LAYERS.find((each) => each.name === name),
    );
    const layer = preferred.find((each) => each && this.offers(each)) ?? LAYERS[0];
    LAYERS.forEach((each, index) => {
      Object.assign(byId("layers").children[index], { hidden: !this.offers(each), ariaPressed: each === layer });
    });
    byId("opacity").value = opacity();
    byId("scheme").control.checked = state.now.colours === "table";
    const swatches = (plane && layer.swatches?.(plane)) || [];
    byId("viewer").style.cssText = swatches.map(([index, rgb]) => `--class-${index}: ${css(rgb)}`).join(";");
    const hatched = layer.segmented && element("span.scored", element("span.swatch.hatched"), threshold.rule());
    fill("legend", ...(plane ? [...layer.legend(plane), hatched] : []));
    const dropped = scene?.suspects.filter(threshold.dropping()).length;
    fill("frame-kept", scene && `${WORDS.drops} ${whole(dropped)} of ${counted(scene.suspects.length, WORDS.segment)}`);
    stage.show(plane, layer, this.selected);
  },

  highlight() {
    byId("target").textContent = this.target ? `${WORDS.segment} #${this.target.id}` : "the frame";
    stage.highlight(this.target, this.hovered, this.frame ? marks.all(this.frame) : {});
  },

  /** The segment at a point of the stage, and its pixel. */
  under(x, y) {
    const pixel = this.plane?.pixelAt(...stage.toPlane(x, y));
    const segment = this.scene?.segments[this.plane.ids[pixel]];
    return [segment?.background ? null : (segment ?? null), pixel];
  },

  /** Tell what lies at a point of the stage. Without a point, tell nothing. */
  hover(x, y) {
    const [tooltip, { clientWidth, clientHeight }] = [byId("tooltip"), byId("stage")];
    const [segment, pixel] = x === undefined || this.isLoading ? [null] : this.under(x, y);
    fill("tooltip", ...(pixel === undefined ? [] : describePixel(this.plane, pixel, segment)));
    tooltip.hidden = !tooltip.childElementCount;
    if (segment !== this.hovered) {
      this.hovered = segment;
      if (x !== undefined || this.plane === stage.plane) this.highlight();
    }
    if (tooltip.hidden) return;
    tooltip.style.left = `${x + 20 + tooltip.offsetWidth < clientWidth ? x + 20 : Math.max(x - 20 - tooltip.offsetWidth, 0)}px`;
    tooltip.style.top = `${clamp(y + 12, 0, clientHeight - tooltip.offsetHeight)}px`;
  },

  /** In a round, the next segment follows at once. */
  mark(mark) {
    if (this.isLoading || (inRound() && !this.selected)) return;
    if (this.selected && !this.plane.box(this.selected.box).isCut) {
      this.visit(this.selected);
      return toast(`The selected ${WORDS.segment} was in another slice. Here it is: press again to mark it.`);
    }
    marks.set(mark, this.frame, this.target);
    if (!inRound() || !mark) return;
    if (this.position + 1 < gallery.listed.length) this.open(this.position + 1);
    else this.close();
  },

  /** Go along the frame's ranking of segments. */
  step(change) {
    const suspects = this.scene?.suspects ?? [];
    const next = suspects[suspects.indexOf(this.selected) + change];
    if (next) this.visit(next);
    else toast(`There is no ${change > 0 ? "further" : "earlier"} ${WORDS.segment} in this frame.`);
  },

  slide(index) {
    if (this.scene?.grey)
      state.set({ axis: this.plane.axis, slice: clamp(index, 0, this.scene.shape[this.plane.axis] - 1) });
  },

  press(key) {
    const always = {
      arrowleft: () => this.open(this.position - 1),
      arrowright: () => this.open(this.position + 1),
      escape: () =>
        currentList() === LISTS.frames && this.selected ? (this.select(null), stage.setView(1)) : this.close(),
    };
    const loaded = {
      arrowup: () => this.slide(this.plane?.index + 1),
      arrowdown: () => this.slide(this.plane?.index - 1),
      x: () => this.scene?.grey && state.set({ axis: (this.plane.axis + 1) % 3, slice: "" }),
      "+": () => stage.setView(stage.zoom * 1.5),
      "=": () => stage.setView(stage.zoom * 1.5),
      "-": () => stage.setView(stage.zoom / 1.5),
      0: () => stage.setView(1),
      ...(!inRound() && {
        n: () => this.step(1),
        p: () => this.step(-1),
        "[": () => threshold.move(-0.05),
        "]": () => threshold.move(0.05),
      }),
      ...Object.fromEntries(Object.entries(marks.KEYS).map(([letter, mark]) => [letter, () => this.mark(mark)])),
      ...Object.fromEntries(
        LAYERS.map((layer, i) => [i + 1, () => this.offers(layer) && state.set({ layer: layer.name })]),
      ),
    };
    // While a frame loads, no key may act on the one that is still on the screen.
    const wait = key in loaded && (() => toast("The frame was still loading. Press again."));
    (always[key] ?? (this.isLoading && wait ? wait : loaded[key]))?.();
    return key in always || key in loaded;
  },
};

/** The axes, the slider, and above it a bar for each slice that is as tall as its doubt. */
function showSlices({ scene, axis, index }) {
  const choice = (name, each) =>
    element("button", { ariaPressed: each === axis, onclick: () => state.set({ axis: each, slice: "" }) }, name);
  const [doubts, last] = [doubtProfile(scene, axis), scene.shape[axis] - 1];
  const most = Math.max(...doubts) || 1;
  const bar = (doubt, each) => element("i", { style: `--at: ${each / (last || 1)}; height: ${(100 * doubt) / most}%` });
  fill("axes", ...scene.axes.map(choice));
  fill("slice-doubt", ...[...doubts].map(bar));
  byId("slice-doubt").style.setProperty("--slices", last + 1);
  Object.assign(byId("slice"), { max: last, value: index });
  byId("slices").lastElementChild.value = index * scene.step;
}

LAYERS.forEach((layer, index) => {
  const onclick = () => state.set({ layer: layer.name });
  byId("layers").append(element("button", { onclick }, element("kbd", `${index + 1}`), layer.name));
});
const whenShown = (act) => () => viewer.isOpen && !viewer.isLoading && act();
state.watch([...Object.keys(state.FRAME), "view"], () => viewer.follow());
state.watch(
  Object.keys(state.SETTINGS),
  whenShown(() => viewer.paint()),
);
document.addEventListener("drawn", () => viewer.highlight());
document.addEventListener(
  "marks",
  whenShown(() => (showSidebar(viewer), viewer.highlight())),
);
