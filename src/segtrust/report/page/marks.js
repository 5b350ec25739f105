// Accept and reject marks on frames and segments, kept in the browser's storage.
// A frame's key follows from its name and its segments, so a mark never lands on another prediction.
"use strict";

const marks = {
  PREFIX: "segtrust:",
  SIGNS: { accept: "✓", reject: "✕" },
  WORDS: { accept: "accepted", reject: "rejected" },
  COLUMNS: calibrated ? ["p_false", "iou_estimate"] : ["suspicion", "score"],
  stored: new Map(), // frame key → { "frame" or a segment's id → { mark, and the segment's columns } }

  load() {
    const keys = new Set(frames.map((frame) => this.PREFIX + frame.key));
    const items = Object.keys(localStorage).filter((item) => keys.has(item));
    this.stored = new Map(items.map((item) => [item.slice(this.PREFIX.length), JSON.parse(localStorage[item])]));
    announce("marks");
  },

  all(frame) {
    return this.stored.get(frame.key) ?? {};
  },

  of(frame, segment) {
    return this.all(frame)[segment?.id ?? "frame"]?.mark;
  },

  /** Set the mark, or clear it if it is set already. */
  toggle(mark, frame, segment) {
    const all = { ...this.all(frame) };
    const target = segment?.id ?? "frame";
    if (all[target]?.mark === mark) delete all[target];
    else {
      const values = Object.fromEntries(this.COLUMNS.map((name) => [name, segment?.[name]]));
      all[target] = { mark, class: segment?.class, ...values };
    }
    this.stored.set(frame.key, all);
    announce("marks");
    try {
      localStorage[this.PREFIX + frame.key] = JSON.stringify(all);
    } catch {
      byId("mark-count").append(", which this browser cannot store: export them before you leave");
    }
  },

  rows() {
    return frames.flatMap((frame) =>
      Object.entries(this.all(frame)).map(([target, entry]) =>
        target === "frame"
          ? [frame.name, "", entry.mark, "", "", frame.miou]
          : [frame.name, +target, entry.mark, folder.classNames[entry.class], ...this.COLUMNS.map((name) => entry[name] ?? "")],
      ),
    );
  },

  buttons(frame, segment) {
    return Object.entries({ accept: "Accept", reject: "Reject" }).map(([mark, verb]) => {
      const properties = {
        ariaPressed: this.of(frame, segment) === mark,
        onclick: () => this.toggle(mark, frame, segment),
      };
      return element(`button.${mark}`, properties, `${this.SIGNS[mark]} ${verb}${segment ? "" : " frame"}`);
    });
  },
};

/** As in segtrust's own tables, text that a spreadsheet would run as a formula gets a leading apostrophe. */
function csvCell(value) {
  if (typeof value !== "string") return value;
  const text = /^ *[=+\-@\t\r\n]/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

byId("export").onclick = () => {
  const rows = [["frame", "segment", "mark", "class_name", ...marks.COLUMNS], ...marks.rows()];
  const file = new Blob(
    rows.map((row) => `${row.map(csvCell).join(",")}\r\n`),
    { type: "text/csv" },
  );
  element("a", { href: URL.createObjectURL(file), download: "marks.csv" }).click();
};

document.addEventListener("marks", () => {
  const count = marks.rows().length;
  byId("mark-count").textContent = counted(count, "mark");
  byId("export").disabled = !count;
});
addEventListener("storage", () => marks.load()); // Another tab has marked something.
marks.load();
