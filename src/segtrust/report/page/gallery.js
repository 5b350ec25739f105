// The list as cards, with its controls. Cards are made a screenful at a time.
"use strict";

const gallery = {
  PAGE: 48,
  cards: byId("gallery").children,
  listed: [],
  isStale: false,

  list() {
    const [list, position] = [currentList(), this.focused()];
    const all = list.items().length;
    Object.assign(this, { listed: listedItems(), isStale: false });
    byId("count").textContent =
      (this.listed.length < all ? `${whole(this.listed.length)} of ` : "") + counted(all, list.noun);
    byId("empty").hidden = this.listed.length > 0 || !all;
    closeUps.observer.disconnect();
    fill("gallery");
    this.extend(this.PAGE);
    return position;
  },

  extend(count) {
    for (let i = this.cards.length; i < Math.min(count, this.listed.length) && !inRound(); i++)
      byId("gallery").append(card(this.listed[i], i));
  },

  /** Change the list, and show it from its start. */
  choose(choices, step = true) {
    state.set(choices, step);
    byId("lists").scrollIntoView();
  },

  /** The same, with every other filter off. */
  only(choices) {
    this.choose({ ...state.LIST, ...choices });
  },

  /** After a mark. While the frame view is open its list stands still, so that ← leads back. */
  refresh() {
    const shown = this.cards.length;
    this.isStale ||= currentFilter()?.[2] === "marks";
    if (viewer.isOpen) return;
    if (this.isStale) {
      const [top, position] = [scrollY, this.list()];
      this.extend(shown);
      scrollTo(0, top);
      if (position >= 0) this.focus(position);
      return;
    }
    const position = this.focused();
    [...this.cards].forEach((each, i) => {
      for (const old of [...each.children].slice(-2)) old.remove();
      each.append(...markedParts(this.listed[i], i));
    });
    this.cards[position]?.focus({ preventScroll: true });
  },

  focused() {
    return [...this.cards].indexOf(document.activeElement.closest(".card"));
  },

  focus(position) {
    this.extend(position + 1);
    const shown = this.cards[clamp(position, 0, this.cards.length - 1)];
    shown?.focus({ preventScroll: true });
    shown?.scrollIntoView({ block: "nearest" });
  },

  isInView(shown) {
    const { top, bottom } = shown.getBoundingClientRect();
    const middle = (top + bottom) / 2;
    return middle > byId("views").parentNode.getBoundingClientRect().bottom && middle < innerHeight;
  },

  press(key, event) {
    const position = this.focused();
    const isSeen = position >= 0 && this.isInView(this.cards[position]);
    const columns = getComputedStyle(byId("gallery")).gridTemplateColumns.split(" ").length;
    const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[key];
    if (inRound()) return false;
    if (key === "/") byId("search").focus();
    else if (step && isSeen) this.focus(position + step);
    else if (key === "arrowright") this.focus([...this.cards].findIndex((each) => this.isInView(each)));
    else if (key === "enter" && event.target === this.cards[position]) viewer.open(position);
    else if (!(key in marks.KEYS)) return false;
    else if (!isSeen) toast("No card in view is chosen. Press → to choose one.");
    else marks.set(marks.KEYS[key], this.listed[position].frame, this.listed[position].segment);
    return true;
  },
};

function showControls({ search, class: index, filter, sort }) {
  const list = currentList();
  const offer = (id, table, name) => {
    fill(id, ...Object.entries(table).map(([value, [text]]) => new Option(text, value)));
    byId(id).value = chosen(table, name);
  };
  Object.values(LISTS).forEach((each, i) => (byId("views").children[i].ariaPressed = each === list));
  for (const id of ["search", "class-filter", "filter", "sort", "hints", "gallery-legend"]) byId(id).hidden = inRound();
  if (inRound()) return;
  if (byId("search").value !== search) byId("search").value = search;
  byId("class-filter").value = index;
  offer("filter", list.filters, filter);
  offer("sort", list.orders, sort);
}

for (const [view, { title }] of Object.entries(LISTS))
  byId("views").append(
    element("button", { onclick: () => gallery.choose({ view, filter: "all", sort: "worst" }) }, title),
  );
byId("class-filter").append(
  new Option("All classes", ""),
  ...folder.classes.map(({ index }) => new Option(nameOf(index), index)),
);
fill("gallery-legend", qualityLegend());
byId("search").oninput = (event) => gallery.choose({ search: event.target.value }, false);
for (const [id, name] of Object.entries({ "class-filter": "class", filter: "filter", sort: "sort" }))
  byId(id).oninput = (event) => gallery.choose({ [name]: event.target.value });
byId("clear").onclick = () => gallery.only({ view: state.now.view });

new IntersectionObserver(([footer]) => footer.isIntersecting && gallery.extend(gallery.cards.length + gallery.PAGE), {
  rootMargin: "600px",
}).observe(byId("more"));
state.watch(Object.keys(state.LIST), (now) => (showControls(now), gallery.list()));
document.addEventListener("marks", () => gallery.refresh());
