// A card for a frame or a segment.
"use strict";

function scoreBadge(score, text, title) {
  const ink = score < 0.15 || score > 0.93 ? "#fff" : "#000"; // The ramp is dark at both ends.
  return element(
    "span.score",
    { title, style: `background: ${css(onRamp(folder.quality, score))}; color: ${ink}` },
    text,
  );
}

function badges({ frame, segment }, position) {
  const [mark, verdict] = [marks.of(frame, segment), !segment && rated(frame).verdict];
  const inner = segment ? [] : marks.segments(frame);
  const tally = (kind) => {
    const count = inner.filter((each) => each.mark === kind).length;
    return count && element(`span.badge.${kind}`, `${marks.SIGNS[kind]} ${counted(count, WORDS.segment)}`);
  };
  return element(
    "span.badges",
    element("span.badge.rank", whole(position + 1)),
    frame.drifted && element("span.badge.drifted", "drift"),
    verdict && element("span.badge", verdict),
    !segment && labelNext.has(frame.name) && element("span.badge", `label next #${labelNext.get(frame.name) + 1}`),
    mark && element(`span.badge.${mark}`, `${marks.SIGNS[mark]} ${marks.WORDS[mark]}`),
    ...["accept", "reject"].map(tally),
  );
}

function frameFace({ frame }) {
  const { score, truth } = rated(frame);
  const worst = () =>
    worstClasses(frame)
      .slice(0, 5)
      .map(([index, row]) => classBar("span", index, row));
  return [
    frame.pictured
      ? element("img", { loading: "lazy", alt: "", src: `${folder.pictures}/${frame.key}.jpg` })
      : element("span.bars", element("span.quiet", "No picture. Its worst classes:"), ...worst()),
    element(
      "span.caption",
      element("span.name", { title: frame.name }, frame.name),
      scoreBadge(score, decimal(asShown(score)), state.now.class === "" ? WORDS.frameScore : WORDS.classScore),
      element(
        "span.quiet",
        joined(truth != null && `true ${decimal(truth)}`, `${whole(frame.large)} large ${WORDS.doubtful}`),
      ),
    ),
  ];
}

function segmentFace({ frame, segment }) {
  const title = isAudit ? `labelled ${nameOf(segment.class)}` : nameOf(segment.class);
  const facts = joined(
    isAudit && `predicted ${nameOf(segment.predicted)}`,
    segment.iou != null && `true ${decimal(segment.iou)}`,
    isAssessed && `${WORDS.doubt} ${decimal(segment.doubt)}`,
    segment.size && sizeOf(segment),
  );
  const value = isAssessed ? segment.quality : segment.doubt;
  return [
    closeUps.canvas(frame, segment.id),
    element(
      "span.caption",
      element("span.name", title),
      scoreBadge(segment.quality, decimal(value), isAssessed ? "Estimated IoU" : WORDS.doubt),
      element("span.quiet", facts),
      element("span.quiet.source", { title: frame.name }, `${frame.name} #${segment.id}`),
    ),
  ];
}

/** The last two children of a card, which change with its marks. */
const markedParts = (item, position) => [
  element("div.marks", ...marks.buttons(item.frame, item.segment)),
  badges(item, position),
];

function card(item, position) {
  const properties = { tabIndex: 0, onclick: () => viewer.open(position) };
  return element(
    "article.card",
    properties,
    ...(item.segment ? segmentFace : frameFace)(item),
    ...markedParts(item, position),
  );
}

/** Pictures of single segments. They are cut from their frames as their cards come into view, one at a time. */
const closeUps = {
  SIZE: [480, 360],
  queue: Promise.resolve(),
  wanted: new WeakMap(),
  observer: new IntersectionObserver((entries) => entries.forEach((entry) => closeUps.seen(entry)), {
    rootMargin: "200px",
  }),

  canvas(frame, id) {
    const canvas = element("canvas", { width: this.SIZE[0], height: this.SIZE[1] });
    this.wanted.set(canvas, { frame, id });
    this.observer.observe(canvas);
    return canvas;
  },

  seen({ target, isIntersecting }) {
    this.wanted.get(target).isInView = isIntersecting;
    if (isIntersecting) this.queue = this.queue.then(() => this.draw(target)).catch(reportError);
  },

  async draw(canvas) {
    const { frame, id, isInView } = this.wanted.get(canvas);
    if (!isInView || !canvas.isConnected || canvas.dataset.drawn) return;
    const scene = await loadScene(frame);
    this.observer.unobserve(canvas);
    canvas.dataset.drawn = true;
    if (!scene) return;
    const segment = scene.segments[id];
    const plane = new Plane(scene, scene.axis, bestSlice(scene, scene.axis, segment));
    const [context, { zoom, middle }] = [canvas.getContext("2d"), framing(plane, segment)];
    const dots = place(context, plane, this.SIZE, zoom, inBounds(middle, zoom));
    context.drawImage(plane.image, 0, 0, plane.width, plane.height);
    outlineSegment(context, plane, segment, dots, 2.5);
  },
};
