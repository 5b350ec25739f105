// What can be listed, and by which filters and orders. An item is { frame } or { frame, segment }.
"use strict";

const labelNext = new Map((folder.labelNext ?? []).map((name, rank) => [name, rank]));
const collator = new Intl.Collator("en", { numeric: true });
const asItems = (rows) =>
  rows.map((row) => ({ frame: framesByKey.get(row.key), segment: asSegment(row) })).filter(({ frame }) => frame);
const [frameItems, worstSegments] = [frames.map((frame) => ({ frame })), asItems(folder.worst)];
const drawnSegments = asItems(folder.round?.draws ?? []);

/** The frame's score, truth and verdict: those of the chosen class, if there is one. */
const rated = (frame) => (state.now.class === "" ? frame : frame.classes.get(+state.now.class));

const byFrame = (value) => (a, b) => value(a.frame) - value(b.frame);
const bySegment = (value) => (a, b) => value(a.segment) - value(b.segment) || 0;
const byName = ["By name", (a, b) => collator.compare(a.frame.name, b.frame.name)];

/** The worst segments, and all that have a mark. */
function segmentItems() {
  const id = ({ frame, segment }) => `${frame.key} ${segment.id}`;
  const listed = new Set(worstSegments.map(id));
  const marked = [...marks.stored.keys()]
    .map((key) => framesByKey.get(key))
    .flatMap((frame) => marks.segments(frame).map((segment) => ({ frame, segment })));
  return [...worstSegments, ...marked.filter((item) => !listed.has(id(item)))];
}

// A filter is [title, test], and then "marks" if a new mark can change its result. An order is [title, comparison].
const LISTS = {
  frames: {
    title: "Frames",
    noun: "frame",
    items: () => frameItems,
    hasClass: ({ frame }, index) => frame.classes.has(index),
    filters: {
      all: ["All frames", () => true],
      ...(isAssessed && { drifted: ["Unlike the fitting data", ({ frame }) => frame.drifted] }),
      pictured: ["With pictures", ({ frame }) => frame.pictured],
      ...(labelNext.size && { next: ["To label next", ({ frame }) => labelNext.has(frame.name)] }),
      ...(folder.verdicts && {
        review: ["To review", ({ frame }) => rated(frame).verdict !== "pass"],
        pass: ["Passed", ({ frame }) => rated(frame).verdict === "pass"],
      }),
      unmarked: ["Not marked", ({ frame }) => !marks.within(frame), "marks"],
      accept: ["With an accept mark", ({ frame }) => marks.within(frame, "accept"), "marks"],
      reject: ["With a reject mark", ({ frame }) => marks.within(frame, "reject"), "marks"],
    },
    orders: {
      worst: ["Worst first", byFrame((frame) => rated(frame).score)],
      best: ["Best first", byFrame((frame) => -rated(frame).score)],
      ...(isAssessed && {
        drift: ["Most drift", byFrame((frame) => -frame.drift)],
        error: ["Most wrong pixels", byFrame((frame) => -frame.error)],
      }),
      area: [`Most ${WORDS.doubtful} area`, byFrame((frame) => -frame.area)],
      doubtful: [`Most ${WORDS.doubtful} ${WORDS.segment}s`, byFrame((frame) => -frame.doubtful)],
      ...(hasTruth && { truth: ["Lowest true IoU", byFrame((frame) => rated(frame).truth ?? 2)] }),
      name: byName,
    },
  },
  segments: {
    title: `Worst ${WORDS.segment}s`,
    noun: WORDS.segment,
    items: segmentItems,
    hasClass: ({ segment }, index) => segment.class === index,
    filters: {
      all: [`All ${WORDS.segment}s`, () => true],
      unmarked: ["Not marked", ({ frame, segment }) => !marks.of(frame, segment), "marks"],
      accept: ["Accepted", ({ frame, segment }) => marks.of(frame, segment) === "accept", "marks"],
      reject: ["Rejected", ({ frame, segment }) => marks.of(frame, segment) === "reject", "marks"],
    },
    orders: {
      worst: ["Worst first", bySegment((segment) => -(segment.weight ?? 0))],
      doubt: [`Highest ${WORDS.doubtInText}`, bySegment((segment) => -segment.doubt)],
      size: ["Largest first", bySegment((segment) => -(segment.size ?? 0))],
      name: byName,
    },
  },
  ...(folder.round && { round: { title: "Round of marks", noun: "drawn segment", items: () => drawnSegments } }),
};

/** A table's own entry of this name, or else its first: the address may hold anything. */
const chosen = (table, name) => (Object.hasOwn(table, name) ? name : Object.keys(table)[0]);
const currentList = () => LISTS[chosen(LISTS, state.now.view)];
const inRound = () => currentList() === LISTS.round;
const currentFilter = ({ filters } = currentList()) => filters?.[chosen(filters, state.now.filter)];

function listedItems() {
  const [list, { search, class: index, sort }] = [currentList(), state.now];
  if (!list.filters) return list.items();
  const [words, [, passes]] = [search.toLowerCase().split(/\s+/), currentFilter()];
  const isFound = ({ frame }) => words.every((word) => frame.name.toLowerCase().includes(word));
  return list
    .items()
    .filter((item) => (index === "" || list.hasClass(item, +index)) && passes(item) && isFound(item))
    .sort(list.orders[chosen(list.orders, sort)][1]);
}
