// The pointer, the keyboard and the address, wired to the gallery and the viewer.
"use strict";

const CLICK_REACH = 5; // A pointer that moved farther with its button down was dragging.
let dragged = 0;

Object.assign(byId("stage"), {
  onpointerdown: () => (dragged = 0),
  onpointerleave: () => viewer.hover(),
  onpointermove(event) {
    if (!event.buttons || !viewer.plane) return viewer.hover(event.offsetX, event.offsetY);
    dragged += Math.hypot(event.movementX, event.movementY);
    stage.pan(event.movementX, event.movementY);
  },
  onclick(event) {
    if (dragged >= CLICK_REACH || event.detail > 1 || viewer.isLoading) return;
    const [segment] = viewer.under(event.offsetX, event.offsetY);
    viewer.select(segment === viewer.selected ? null : segment);
    viewer.hover(event.offsetX, event.offsetY);
  },
  onwheel(event) {
    event.preventDefault();
    if (viewer.plane) stage.zoomAt(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
  },
});

byId("previous").onclick = () => viewer.open(viewer.position - 1);
byId("next").onclick = () => viewer.open(viewer.position + 1);
byId("slice").oninput = (event) => viewer.slide(+event.target.value);
// After a drag on a slider, the arrow keys go back to frames and slices.
for (const slider of byId("viewer").querySelectorAll("[type=range]")) slider.onpointerup = () => byId("stage").focus();
byId("opacity").oninput = (event) => state.set({ opacity: event.target.value });
byId("scheme").hidden = String(folder.schemeColours) === String(folder.safeColours);
byId("scheme").oninput = (event) => state.set({ colours: event.target.checked ? "table" : "" });
byId("close").onclick = () => viewer.close();
byId("viewer").oncancel = (event) => (event.preventDefault(), viewer.close());

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.target.matches("select, [type=search]")) {
    if (key === "enter" && event.target === byId("search")) (event.preventDefault(), gallery.focus(0));
    return;
  }
  const isSliding = event.target.matches("[type=range]") && key.startsWith("arrow");
  const isHeldMark = event.repeat && key in marks.KEYS; // It would mark items that nobody has seen.
  if (isSliding || isHeldMark || event.ctrlKey || event.metaKey || event.altKey) return;
  if ((viewer.isOpen ? viewer : gallery).press(key, event)) event.preventDefault();
});

addEventListener("popstate", () => state.read());
state.read();
if (location.hash && !viewer.isOpen) byId("lists").scrollIntoView();
