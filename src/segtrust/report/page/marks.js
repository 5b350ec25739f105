// Accept and reject marks on frames and segments, kept in the browser's storage.
// A frame's key follows from its name and its segments, so a mark never lands on another prediction.
"use strict";

const marks = {
  PREFIX: "segtrust:",
  KEYS: { a: "accept", r: "reject", u: null },
  SIGNS: { accept: "✓", reject: "✕" },
  WORDS: { accept: "accepted", reject: "rejected" },
  SCORES: [folder.doubt, ...(isAssessed ? ["iou_estimate"] : [])],
  stored: new Map(), // frame key → { "frame" or a segment's id → { mark, and some of the segment's columns } }
  isStored: true,

  load() {
    this.stored = new Map();
    try {
      for (const [item, text] of Object.entries(localStorage)) {
        const key = item.slice(this.PREFIX.length);
        if (item.startsWith(this.PREFIX) && framesByKey.has(key)) this.stored.set(key, JSON.parse(text));
      }
    } catch {
      this.isStored = false;
    }
    announce("marks");
  },

  all(frame) {
    return this.stored.get(frame.key) ?? {};
  },

  of(frame, segment) {
    return this.all(frame)[segment?.id ?? "frame"]?.mark;
  },

  /** Whether the frame or one of its segments has this mark, or without one, any. */
  within(frame, wanted) {
    return Object.values(this.all(frame)).some(({ mark }) => mark === (wanted ?? mark));
  },

  /** The marked segments of a frame, as far as their marks describe them. */
  segments(frame) {
    const entries = Object.entries(this.all(frame)).filter(([target]) => target !== "frame");
    return entries.map(([id, entry]) => asSegment({ ...entry, id: +id }));
  },

  /** Set the mark, or with null clear it. Doing it twice changes nothing. */
  set(mark, frame, segment) {
    const [all, target] = [{ ...this.all(frame) }, segment?.id ?? "frame"];
    const columns = ["class", "predicted", "size", "weight", ...this.SCORES].map((name) => [name, segment?.[name]]);
    if (mark) all[target] = { mark, ...Object.fromEntries(columns) };
    else delete all[target];
    this.stored.set(frame.key, all);
    try {
      localStorage[this.PREFIX + frame.key] = JSON.stringify(all);
    } catch {
      this.isStored = false;
    }
    announce("marks");
  },

  rows() {
    return frames
      .filter((frame) => this.stored.has(frame.key))
      .flatMap((frame) =>
        Object.entries(this.all(frame)).map(([target, entry]) => {
          const isWhole = target === "frame";
          const scores = this.SCORES.map((name) => (isWhole && name === "iou_estimate" ? frame.score : entry[name]));
          return [frame.name, isWhole ? "" : +target, entry.mark, folder.classNames[entry.class], ...scores, frame.key];
        }),
      );
  },

  /** Accept, reject and unmark. `act` takes the mark, and `noun` follows the verb. */
  buttons(frame, segment, { noun = "", act = (mark) => this.set(mark, frame, segment) } = {}) {
    const current = this.of(frame, segment);
    const button = (mark, text, properties) => {
      const onclick = (event) => {
        event.stopPropagation();
        if (event.detail < 2) act(mark); // By a double click's second click, another item may lie under the pointer.
      };
      return element(`button.${mark ?? "unmark"}`, { onclick, ...properties }, text);
    };
    const text = (mark) => `${this.SIGNS[mark]} ${segment ? WORDS[mark] : capital(mark)} ${noun}`.trim();
    return [
      ...["accept", "reject"].map((mark) => button(mark, text(mark), { ariaPressed: current === mark })),
      button(null, "↺", { disabled: !current, title: "Unmark (U)", ariaLabel: "Unmark" }),
    ];
  },
};

/** As in segtrust's own tables, text that a spreadsheet would run as a formula gets a leading apostrophe. */
function csvCell(value) {
  if (typeof value !== "string") return value;
  const text = /^ *[=+\-@\t\r\n]/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function exportMarks() {
  const rows = [["frame", "segment", "mark", "class_name", ...marks.SCORES, "key"], ...marks.rows()];
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`);
  element("a", { href: URL.createObjectURL(new Blob(lines, { type: "text/csv" })), download: "marks.csv" }).click();
}

document.addEventListener("marks", () => {
  const count = marks.rows().length;
  const warning = marks.isStored ? "" : ", which this browser cannot store: export them before you leave";
  for (const each of document.querySelectorAll(".mark-count")) each.textContent = counted(count, "mark") + warning;
  for (const each of document.querySelectorAll(".export"))
    Object.assign(each, { disabled: !count, onclick: exportMarks });
});
addEventListener("storage", () => marks.load()); // Another tab has marked something.
marks.load();
