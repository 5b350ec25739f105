// Which segments are kept: by the guarantee that the page was made with, or by the reader's own threshold.
"use strict";

const threshold = {
  STEPS: folder.totals.counts.length - 1,
  promise: folder.promise,
  byIou: !!folder.promise?.byIou, // Then the threshold is the least IoU, and else the most doubt.
  // The distinct limits of the guarantee. A class whose limit is null keeps nothing.
  ticks: [...new Set(folder.promise?.limits)].filter((limit) => limit != null),

  /** The reader's threshold, or undefined where the guarantee's holds. */
  get own() {
    const value = state.number("keep", 0, 1) ?? (this.promise ? undefined : 0.5);
    return value && Math.round(value * this.STEPS) / this.STEPS;
  },

  get isPerClass() {
    return this.own === undefined && this.promise.perClass;
  },

  /** Where the slider stands. */
  get value() {
    return this.own ?? (this.byIou ? Math.min(...this.ticks, 1) : Math.max(...this.ticks, 0));
  },

  /** A test for the segments that are not kept. */
  dropping() {
    const { own, byIou, promise } = this;
    return (segment) => {
      const limit = own ?? promise.limits[segment.class];
      return !segment.background && (limit == null || (byIou ? segment.quality < limit : segment.doubt > limit));
    };
  },

  /** The sums over the folder's kept segments. Entry i of `totals` has those first kept at step i. */
  kept() {
    if (this.own === undefined) return this.promise.kept;
    const last = Math.round(this.STEPS * (this.byIou ? 1 - this.own : this.own));
    return Object.fromEntries(
      Object.entries(folder.totals).map(([name, values]) => [name, sum(values.slice(0, last + 1))]),
    );
  },

  move(change) {
    state.set({ keep: +clamp(this.value + change, 0, 1).toFixed(3) });
  },

  /** In words, what is not kept. */
  rule() {
    const limit = this.isPerClass ? "its class's limit" : decimal(this.value, 3);
    return `${WORDS.dropped}: ${this.byIou ? "estimated IoU below" : `${WORDS.doubtInText} above`} ${limit}`;
  },

  guarantee() {
    const { rate, confidence, minIou, perClass, caveat } = this.promise;
    const share = (value) => `${+(100 * value).toPrecision(4)}%`;
    const claim =
      rate == null
        ? "The cleaned masks use the marked threshold."
        : `Guarantee: at most ${share(rate)} of the kept segments${perClass ? " of each class" : ""} ` +
          `${minIou == null ? "are false" : `have an IoU below ${minIou}`}, with ${share(confidence)} confidence.`;
    const moved = this.own !== undefined && "It does not cover the threshold that you have set.";
    return [claim, caveat || moved].filter(Boolean).join(" ");
  },
};

for (const control of document.querySelectorAll(".threshold")) {
  const label = threshold.byIou ? "Keep IoU from" : `${WORDS.keep} ${WORDS.doubtInText} up to`;
  const slider = element("input", { type: "range", min: 0, max: 1, step: 1 / threshold.STEPS, ariaLabel: label });
  const ticks = threshold.ticks.map((limit) => {
    const classes = threshold.promise.perClass
      ? classNames.filter((_, c) => threshold.promise.limits[c] === limit)
      : [];
    return element("i.tick", { style: `--at: ${limit}`, title: `${classes.join(", ")} ${decimal(limit, 3)}`.trim() });
  });
  const output = element("output");
  const reset = threshold.promise && element("button.reset", { onclick: () => state.set({ keep: "" }) });
  slider.oninput = () => state.set({ keep: slider.value });
  control.append(element("span.slider", label, element("span.rail", ...ticks, slider), output, reset));
  state.watch(["keep"], () => {
    slider.value = threshold.value;
    output.value = threshold.isPerClass ? "by class" : decimal(threshold.value, 3);
    if (!reset) return;
    const textContent = threshold.promise.rate == null ? "▲ cleaned" : "▲ guarantee";
    Object.assign(reset, { textContent, title: threshold.guarantee(), ariaPressed: threshold.own === undefined });
  });
}
