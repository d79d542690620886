// Takes the place of MkDocs' worker, which gives a heading no more weight than a passing mention.
"use strict";
importScripts("lunr.js");

// What readers type, and what the manual calls it.
const SYNONYMS = [
  [/\b(\w{4,})iz(e|ed|ation)\b/g, "$1is$2"],
  [/\bheteroskedastic/g, "heteroscedastic"],
  [/\b(multi)?collinearity\b/g, "collinearity checks"],
  [/\bdifferences?.in.differences?\b/g, "panels fixed"],
  [/\b(multilevel|hierarchical|random effects?|repeated measures)\b/g, "mixed"],
  [/\b(linear regression|ols)\b/g, "linear models"],
  [/\b(logit|probit)\b/g, "$1 logistic"],
  [/\bgam\b/g, "generalised additive"],
  [/\b(2sls|iv)\b/g, "instrumental"],
  [/\bmarginal effects?\b/g, "effects slopes"],
  [/\brobust (standard errors?)\b/g, "$1"],
];
// These pages name everything, and explain little of it.
const LOOK_UP = /^(reference|architecture|from-r|limits|performance)\//;
const COMMON = new Set(["regression", "model", "models"]);

lunr.tokenizer.separator = /[^\p{L}\p{N}_]/u; // so that ab.glm(...) is found as glm

const loaded = fetch("search_index.json")
  .then((response) => response.json())
  .then(({ config, docs }) => {
    // A page is listed whole, and again by its sections. Its first section repeats its title.
    const pages = new Map(docs.filter((doc) => !doc.location.includes("#")).map((doc) => [doc.location, doc]));
    const entries = docs.filter((doc) => {
      const page = pages.get(doc.location.split("#")[0]);
      return doc === page || doc.title !== page.title;
    });
    const index = lunr(function () {
      this.field("title", { boost: 5 });
      this.field("text");
      this.b(0.3); // a short section is not thereby the best
      entries.forEach((doc, id) => this.add({ ...doc, id }, { boost: LOOK_UP.test(doc.location) ? 0.2 : 1 }));
    });
    return { config, entries, index };
  });

function search(text, { entries, index }) {
  const reworded = SYNONYMS.reduce((so, [theirs, ours]) => so.replace(theirs, ours), text.toLowerCase());
  const words = lunr.tokenizer(reworded).map(String);
  const hits = index.query((query) => words.forEach((word) => query.term(word, { boost: COMMON.has(word) ? 0.1 : 1 })));
  return hits.map(({ ref }) => ({ ...entries[ref], summary: entries[ref].text.slice(0, 200) }));
}

onmessage = async ({ data }) => {
  const manual = await loaded;
  if (data.init) {
    postMessage({ config: manual.config });
    postMessage({ allowSearch: true });
  } else {
    postMessage({ results: search(data.query, manual) });
  }
};
