// The frames as cards. Cards are made a screenful at a time, and their thumbnails load as they come into view.
"use strict";

const labelNext = new Map(folder.labelNext.map((name, rank) => [name, rank]));
const collator = new Intl.Collator("en", { numeric: true });

/** The frame's estimate: of the chosen class, if there is one. */
const score = (frame) => (gallery.chosenClass === "" ? frame.miou : frame.classes.get(+gallery.chosenClass));
const verdictOf = (frame) =>
  gallery.chosenClass === "" ? frame.verdict : frame.details.get(+gallery.chosenClass).verdict;

const FILTERS = {
  all: ["All frames", () => true],
  ...(calibrated && { drifted: ["Unlike the fitting data", (frame) => frame.drifted] }),
  pictured: ["With pictures", (frame) => frame.pictured],
  ...(labelNext.size && { next: ["To label next", (frame) => labelNext.has(frame.name)] }),
  ...(folder.verdicts && {
    review: ["To review", (frame) => verdictOf(frame) !== "pass"],
    pass: ["Passed", (frame) => verdictOf(frame) === "pass"],
  }),
  unmarked: ["Not marked", (frame) => !marks.of(frame)],
  accept: ["Accepted", (frame) => marks.of(frame) === "accept"],
  reject: ["Rejected", (frame) => marks.of(frame) === "reject"],
};
const ORDERS = {
  worst: ["Worst first", (a, b) => score(a) - score(b)],
  best: ["Best first", (a, b) => score(b) - score(a)],
  ...(calibrated && {
    drift: ["Most drift", (a, b) => b.drift - a.drift],
    error: ["Most wrong pixels", (a, b) => b.error - a.error],
  }),
  doubtful: [`Most ${calibrated ? "false" : "suspicious"} segments`, (a, b) => b.doubtful - a.doubtful],
  ...(frames.some((frame) => frame.trueMiou != null) && {
    truth: ["Lowest true mIoU", (a, b) => (a.trueMiou ?? 2) - (b.trueMiou ?? 2)],
  }),
  name: ["By name", (a, b) => collator.compare(a.name, b.name)],
};

function badges(frame) {
  const mark = marks.of(frame);
  return element(
    "span.badges",
    frame.drifted && element("span.badge.drifted", "drift"),
    verdictOf(frame) && element("span.badge", verdictOf(frame)),
    labelNext.has(frame.name) && element("span.badge", `label next #${labelNext.get(frame.name) + 1}`),
    mark && element(`span.badge.${mark}`, `${marks.SIGNS[mark]} ${marks.WORDS[mark]}`),
  );
}

function card(frame, position) {
  const value = score(frame);
  const colours = `background: ${css(onRamp(folder.quality, value ?? 0))}; color: ${value < 0.15 || value > 0.93 ? "#fff" : "#000"}`;
  const truth = frame.trueMiou == null ? "" : ` · true mIoU ${decimal(frame.trueMiou)}`;
  const face = frame.pictured
    ? element("img", { loading: "lazy", alt: "", src: `${folder.pictures}/${frame.key}.jpg` })
    : element(
        "span.bars",
        element("span.quiet", "No picture. Its worst classes:"),
        ...worstClasses(frame)
          .slice(0, 5)
          .map(([index, iou]) => classBar("span", index, iou)),
      );
  const caption = element(
    "span.caption",
    element("span.name", { title: frame.name }, frame.name),
    element("span.score", { style: colours, title: words.quality }, decimal(value)),
    element("span.quiet", `${whole(frame.doubtful)} of ${whole(frame.segments)} ${words.doubtful}${truth}`),
  );
  return element("button.card", { onclick: () => viewer.open(position) }, face, caption, badges(frame));
}

const gallery = {
  PAGE: 48,
  cards: byId("gallery").children,
  listed: [],
  chosenClass: "",

  list() {
    const [text, passes] = [byId("search").value.toLowerCase(), FILTERS[byId("filter").value][1]];
    this.chosenClass = byId("class-filter").value;
    this.listed = frames
      .filter((frame) => score(frame) !== undefined && passes(frame) && frame.name.toLowerCase().includes(text))
      .sort(ORDERS[byId("sort").value][1]);
    byId("count").textContent =
      (this.listed.length < frames.length ? `${whole(this.listed.length)} of ` : "") + counted(frames.length, "frame");
    byId("gallery").replaceChildren();
    this.extend(this.PAGE);
    announce("listed");
  },

  extend(count) {
    for (let i = this.cards.length; i < Math.min(count, this.listed.length); i++)
      byId("gallery").append(card(this.listed[i], i));
  },

  choose(control, value) {
    byId(control).value = value;
    this.list();
    byId("count").scrollIntoView({ block: "nearest" });
  },

  focus(position) {
    this.extend(position + 1);
    this.cards[position]?.focus();
  },

  press(key) {
    const position = [...this.cards].indexOf(document.activeElement);
    const columns = getComputedStyle(byId("gallery")).gridTemplateColumns.split(" ").length;
    const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[key];
    const mark = { a: "accept", r: "reject" }[key];
    if (key === "/") byId("search").focus();
    else if (step && position >= 0) this.focus(clamp(position + step, 0, this.listed.length - 1));
    else if (key === "arrowright") this.focus(0);
    else if (mark && position >= 0) marks.toggle(mark, this.listed[position]);
    else return false;
    return true;
  },
};

const options = (choices) => Object.entries(choices).map(([value, [text]]) => new Option(text, value));
byId("filter").append(...options(FILTERS));
byId("sort").append(...options(ORDERS));
byId("class-filter").append(
  new Option("All classes", ""),
  ...folder.classes.map(({ index }) => new Option(classNames[index], index)),
);
byId("gallery-legend").append(segmentLegend());
for (const control of ["search", "class-filter", "filter", "sort"]) byId(control).oninput = () => gallery.list();

new IntersectionObserver(([footer]) => footer.isIntersecting && gallery.extend(gallery.cards.length + gallery.PAGE), {
  rootMargin: "600px",
}).observe(byId("more"));

document.addEventListener("marks", () => {
  [...gallery.cards].forEach((shown, position) => shown.lastChild.replaceWith(badges(gallery.listed[position])));
});
gallery.list();
