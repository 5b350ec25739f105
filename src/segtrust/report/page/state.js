// All that the reader has chosen. It lives in the address, so Back, a reload and a link all restore it.
// Controls only call `set`, and views only follow `watch`, so the two cannot disagree.
"use strict";

const state = {
  LIST: { view: isAudit ? "segments" : "frames", search: "", class: "", filter: "all", sort: "worst" },
  FRAME: { frame: "", segment: "", axis: "", slice: "" },
  SETTINGS: { keep: "", layer: "", opacity: "0.6", colours: "" }, // These outlast Back and Forward.
  QUIET_MS: 300,
  now: {},
  watchers: [],

  get defaults() {
    return { ...this.LIST, ...this.FRAME, ...this.SETTINGS };
  },

  /** Call `react(now)` whenever one of these entries has changed. */
  watch(names, react) {
    this.watchers.push({ names, react });
  },

  /** Change some entries. With `step`, Back undoes it. */
  set(changes, step = false) {
    if (step) this.write();
    const texts = Object.entries(changes).map(([name, value]) => [name, String(value ?? "")]);
    this.now = { ...this.now, ...Object.fromEntries(texts) };
    this.write(step);
    // Browsers ignore a flood of addresses, as from a slider. So the last one is written again once it is quiet.
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.write(), this.QUIET_MS);
    this.notify();
  },

  write(step = false) {
    const query = String(
      new URLSearchParams(Object.entries(this.now).filter(([name, value]) => value !== this.defaults[name])),
    );
    if (!step && history.state && query === location.hash.slice(1)) return;
    try {
      history[step ? "pushState" : "replaceState"]("visited", "", location.href.split("#")[0] + (query && `#${query}`));
    } catch {} // Safari throws at a flood.
  },

  read() {
    const given = new URLSearchParams(location.hash.slice(1));
    const kept = history.state && this.now.view ? Object.keys(this.SETTINGS) : [];
    const value = (name, preset) => (kept.includes(name) ? this.now[name] : (given.get(name) ?? preset));
    this.now = Object.fromEntries(Object.entries(this.defaults).map(([name, preset]) => [name, value(name, preset)]));
    this.set({});
  },

  notify() {
    for (const watcher of this.watchers) {
      const seen = JSON.stringify(watcher.names.map((name) => this.now[name]));
      if (seen === watcher.seen) continue;
      watcher.seen = seen;
      watcher.react(this.now);
    }
  },

  /** An entry as a number within bounds, or undefined. */
  number(name, low, high) {
    const value = parseFloat(this.now[name]);
    return Number.isNaN(value) ? undefined : clamp(value, low, high);
  },
};

const classColours = () => (state.now.colours === "table" ? folder.schemeColours : folder.safeColours);
state.watch(["colours"], () =>
  classColours().forEach((rgb, index) => document.body.style.setProperty(`--class-${index}`, css(rgb))),
);
