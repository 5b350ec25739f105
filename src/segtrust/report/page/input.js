// The pointer, the keyboard and the address, wired to the gallery and the viewer.
"use strict";

let dragged = 0; // How far the pointer has moved since its button went down.

function segmentUnder(event) {
  const segment = viewer.plane?.segmentAt(...stage.toPlane(event.offsetX, event.offsetY));
  return segment?.background ? undefined : segment;
}

Object.assign(byId("stage"), {
  onpointerdown: () => (dragged = 0),
  onpointerleave: () => viewer.hover(null),
  onpointermove(event) {
    if (!event.buttons || !viewer.plane) return viewer.hover(segmentUnder(event), event.offsetX, event.offsetY);
    dragged += Math.hypot(event.movementX, event.movementY);
    stage.pan(event.movementX, event.movementY);
  },
  onclick(event) {
    const segment = segmentUnder(event);
    if (dragged < 5) viewer.select(segment === viewer.selected ? null : segment);
  },
  onwheel(event) {
    event.preventDefault();
    if (viewer.plane) stage.zoomAt(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
  },
});

byId("previous").onclick = () => viewer.open(viewer.position - 1);
byId("next").onclick = () => viewer.open(viewer.position + 1);
byId("slice").oninput = (event) => viewer.slice(+event.target.value);
// After a drag on a slider, the arrow keys go back to frames and slices.
for (const slider of byId("viewer").querySelectorAll("[type=range]")) slider.onpointerup = () => byId("stage").focus();
byId("opacity").oninput = () => stage.draw();
byId("scheme").hidden = String(folder.schemeColours) === String(folder.safeColours);
byId("scheme").oninput = (event) => {
  useColours(event.target.checked ? folder.schemeColours : folder.safeColours);
  viewer.show(viewer.layer);
};
byId("close").onclick = () => byId("viewer").close();
byId("viewer").onclose = () => {
  history.replaceState(null, "", location.href.split("#")[0]);
  gallery.focus(viewer.position);
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("select, [type=search]");
  const sliding = event.target.matches("[type=range]") && event.key.startsWith("Arrow");
  if (typing || sliding || event.ctrlKey || event.metaKey || event.altKey) return;
  if ((byId("viewer").open ? viewer : gallery).press(event.key.toLowerCase())) event.preventDefault();
});

// A reload, or a link, comes back to the same frame.
viewer.open(gallery.listed.findIndex((frame) => `#${frame.key}` === location.hash));
