// What things are called. Only `assess` gives probabilities and IoUs; `check` and `audit` give rankings.
"use strict";

const WORDS = {
  segment: "segment",
  doubtful: "suspect",
  accept: "Accept",
  reject: "Reject",
  keep: "Keep",
  dropped: "dropped",
  drops: "Drops",
  ...{
    assess: {
      doubt: "P(false)",
      doubtful: "likely false",
      frameScore: "Estimated mIoU",
      classScore: "Estimated IoU",
      column: "IoU",
      pixels: "Probability that the pixel is wrong",
    },
    check: { doubt: "Suspicion", frameScore: "Score", classScore: "Score", column: "Score", pixels: "Suspicion" },
    audit: {
      segment: "region",
      doubt: "Score",
      frameScore: "Highest score",
      classScore: "Highest score",
      column: "Score",
      accept: "Label right",
      reject: "Label wrong",
      keep: "Trust",
      dropped: "suspect",
      drops: "Doubts",
    },
  }[folder.kind],
};
WORDS.doubtInText = WORDS.doubt.replace(/^S/, "s");
const [isAssessed, isAudit] = ["assess", "audit"].map((kind) => folder.kind === kind);

/** Scripts hold every score so that higher is better. An audit's are shown as in its tables, where higher is worse. */
const asShown = (score) => (isAudit && score != null ? 1 - score : score);
