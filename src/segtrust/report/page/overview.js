// The folder at a glance: drift first, then what is wrong by area, and how far the estimator was right in validation.
"use strict";

const showing = (text, choices) => element("button", { onclick: () => gallery.only(choices) }, text);
const total = (name) => sum(frames.map((frame) => frame[name] ?? 0));

function showNotice() {
  const flagged = frames.some((frame) => frame.drifted);
  const [heading, ...advice] = folder.notice;
  const button = flagged
    ? showing("Show them", { view: "frames", filter: "drifted" })
    : folder.round && showing("Mark a round", { view: "round" });
  byId("drift").classList.toggle("warning", flagged || !!folder.drifted);
  fill("drift", element("p", element("b", heading), " ", advice.join(" ")), button);
}

function showVerdicts() {
  const button = showing("Show those to review", { view: "frames", filter: "review" });
  byId("verdicts").hidden = !folder.verdicts;
  fill("verdicts", element("p", element("b", "Verdicts"), ` ${folder.verdicts}.`), button);
}

function showFailures() {
  if (!folder.failures) return;
  const heading = element("b", `${counted(folder.failures, "frame")} could not be assessed.`);
  const reasons = element("ul", ...folder.failed.map((reason) => element("li", reason)));
  fill("failed", element("summary", heading, " All are in failed.csv."), reasons);
  byId("failed").hidden = false;
}

const tile = (title, value, ...notes) =>
  element(
    "div.panel",
    element("span", title),
    element("b", value),
    ...notes.map((note) => note && element("span.quiet", note)),
  );

const tileGroup = (title, tiles) =>
  element(
    "div.tiles",
    { style: `--columns: ${tiles.length}; flex: ${tiles.length} 1 ${150 * tiles.length}px` },
    element("h2.quiet", title),
    ...tiles,
  );

function estimateTiles() {
  const labelled = frames.filter((frame) => frame.trueError != null);
  const truth = (text) => hasTruth && `true: ${text}`;
  const [area, plural] = [sum(folder.totals.areas) || 1, `${WORDS.segment}s`];
  const large = tile(
    `Large, ${WORDS.doubtful}`,
    whole(total("large")),
    truth(whole(total("trueLarge"))),
    `${whole(total("doubtful"))} ${plural} with the specks`,
  );
  large.title = `${WORDS.doubt} above 0.5, and at least ${percent(folder.large)} of the frame`;
  large.append(showing("Show the worst", { view: "segments" }));
  const interval = folder.interval && `90% interval ${span(folder.interval)}`;
  return [
    folder.score != null &&
      tile(
        WORDS.frameScore,
        decimal(folder.score),
        truth(decimal(folder.truth)),
        interval,
        `over ${counted(frames.length, "frame")}`,
      ),
    isAssessed &&
      tile(
        "Wrong pixels",
        percent(total("error") / frames.length),
        truth(percent(total("trueError") / labelled.length)),
        "expected, as the frames' mean",
      ),
    tile(
      `${capital(WORDS.doubtful)} area`,
      percent(total("area") / area),
      truth(percent(total("trueArea") / area)),
      `of all ${plural}' area`,
    ),
    large,
  ].filter(Boolean);
}

function validationTiles() {
  const scored = (title, name, unit, prefix, baseline) => {
    const { intervals, [name]: ours, [prefix + name]: theirs } = folder.validation;
    const interval = intervals[name] ? `, ${span(intervals[name])}` : "";
    return tile(title, decimal(ours), unit + interval, theirs != null && `${baseline}: ${decimal(theirs)}`);
  };
  return [
    scored("Finds false ones", "auroc", "AUROC", "probability_", "highest probability"),
    scored("Estimates their IoU", "r2", "R²", "probability_", "highest probability"),
    scored("Ranks frames", "spearman", "Spearman", "soft_", "soft IoU"),
  ];
}

function showTiles() {
  byId("tiles").hidden = isAudit; // Its few figures are in the notice, which leaves room for the first regions.
  if (isAudit) return;
  const { validation } = folder;
  fill(
    "tiles",
    tileGroup("These frames", estimateTiles()),
    validation &&
      tileGroup(`The estimator, validated on ${counted(validation.frames, "labelled frame")}`, validationTiles()),
  );
}

function showClasses() {
  const bars = folder.classes
    .toSorted((a, b) => a.score - b.score)
    .map((row) => {
      const bar = classBar("button", row.index, row, hasTruth && decimal(row.truth), isAssessed && decimal(row.dice));
      const isChosen = () => state.now.class === String(row.index);
      const view = () => (state.now.view === "round" ? state.LIST.view : state.now.view);
      bar.onclick = () => gallery.only({ view: view(), class: isChosen() ? "" : row.index });
      state.watch(["class"], () => (bar.ariaPressed = isChosen()));
      return bar;
    });
  fill("class-columns", ...cells(WORDS.column, hasTruth && "true", isAssessed && "Dice"));
  byId("classes").append(...bars);
}

const axis = () => element("div.axis", ...["0", "0.25", "0.5", "0.75", "1"].map((tick) => element("span", tick)));

/** Columns over 0..1. `colour` takes the middle of a column. */
function histogram(counts, noun, colour) {
  const tallest = Math.max(...counts, 1);
  const columns = counts.map((count, index) => {
    const title = `${decimal(index / counts.length)} to ${decimal((index + 1) / counts.length)}: ${counted(count, noun)}`;
    const height = count && Math.max((100 * count) / tallest, 1.5);
    return element("i", { title, style: `height: ${height}%; background: ${colour((index + 0.5) / counts.length)}` });
  });
  return [element("div.plot", ...columns), axis()];
}

function showSpread() {
  if (hasTruth) return showTruth(frames.filter((frame) => frame.truth != null));
  const counts = Array(40).fill(0);
  for (const frame of frames) counts[Math.min(Math.floor(40 * asShown(frame.score)), 39)]++;
  byId("spread-note").textContent = `by ${WORDS.frameScore[0].toLowerCase()}${WORDS.frameScore.slice(1)}`;
  fill("spread", ...histogram(counts, "frame", (score) => css(onRamp(folder.quality, asShown(score)))));
}

function showTruth(labelled) {
  const error = sum(labelled.map((frame) => Math.abs(frame.score - frame.truth))) / labelled.length;
  const canvas = element("canvas");
  byId("spread-note").textContent = `true (↑) against estimated (→) mIoU, off by ${decimal(error, 3)}`;
  fill("spread", element("div.plot", canvas), axis());
  new ResizeObserver(() => {
    const [context, width, height] = [freshContext(canvas), canvas.clientWidth, canvas.clientHeight];
    context.strokeStyle = "#b5bdca";
    context.stroke(new Path2D(`M0 0 V${height} L${width} 0`));
    context.fillStyle = "#5d6878";
    context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    for (const tick of [0.5, 1]) context.fillText(tick, 5, (1 - tick) * height + 10 * tick);
    for (const frame of labelled) {
      context.fillStyle = frame.drifted ? "#e69f00cc" : "#0b66b288";
      context.beginPath();
      context.arc(frame.score * width, (1 - frame.truth) * height, labelled.length > 1000 ? 1.5 : 3, 0, 7);
      context.fill();
    }
  }).observe(canvas);
}

function showDoubt() {
  const [{ counts, areas }, { byIou, STEPS }, COLUMNS] = [folder.totals, threshold, 20];
  const width = STEPS / COLUMNS;
  const columns = Array.from({ length: COLUMNS }, (_, i) => sum(counts.slice(i && width * i + 1, width * (i + 1) + 1)));
  const colour = (middle) => (middle <= threshold.value !== byIou ? "#4575b4" : "#d5dae3");
  const measure = isAssessed ? (byIou ? "estimated IoU" : "probability of being false") : WORDS.doubtInText;
  fill("doubt-title", `${capital(WORDS.segment)}s `, element("span.quiet", `by ${measure}`));
  fill("doubt", ...histogram(byIou ? columns.reverse() : columns, WORDS.segment, colour));
  const kept = threshold.kept();
  const expected = `About ${whole(Math.round(kept.expected))} of those are false (${percent(kept.expected / kept.counts)}).`;
  const bad = folder.promise?.minIou == null ? "are false" : `have an IoU below ${folder.promise.minIou}`;
  byId("kept").textContent = [
    `${WORDS.keep}s ${whole(kept.counts)} of ${counted(sum(counts), WORDS.segment)}, ${percent(kept.areas / (sum(areas) || 1))} of their area.`,
    isAssessed && kept.counts && !byIou && expected,
    kept.labelled && `By the labels, ${whole(kept.false)} ${bad} (${percent(kept.false / kept.labelled)}).`,
  ]
    .filter(Boolean)
    .join(" ");
  if (folder.promise) Object.assign(byId("promise"), { hidden: false, textContent: threshold.guarantee() });
}

state.watch(["keep"], showDoubt);
for (const show of [showNotice, showVerdicts, showFailures, showTiles, showClasses, showSpread]) show();
