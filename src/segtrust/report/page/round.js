// The round of marks: segments that were drawn at random, shown one after the other.
"use strict";

/** The folder that this page lies in, for a shell. */
function pageFolder() {
  if (location.protocol !== "file:") return "DIR";
  const path = decodeURIComponent(location.pathname).replace(/^\/(?=\w:)|\/[^/]*$/g, "");
  return /^[\w/.:-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}

function showRound() {
  byId("round").hidden = !inRound();
  if (!inRound()) return;
  const given = drawnSegments.map(({ frame, segment }) => marks.of(frame, segment));
  const [marked, rejected] = [given.filter(Boolean).length, given.filter((mark) => mark === "reject").length];
  byId("round-purpose").textContent =
    `These ${whole(given.length)} segments were drawn at random from ${whole(folder.round.population)}, evenly over ` +
    `their ranking. Your marks on them tell what share of all is false. Marks on segments of your own choice cannot.`;
  byId("round-progress").textContent = `${marked} of ${given.length} marked, ${rejected} of them rejected.`;
  byId("round-command").textContent = `segtrust marks ${pageFolder()} marks.csv`;
  byId("round-start").textContent = marked ? (marked < given.length ? "Continue" : "Look again") : "Start the round";
  byId("round-start").onclick = () => viewer.open(Math.max(given.indexOf(undefined), 0));
}

state.watch(["view"], showRound);
document.addEventListener("marks", showRound);
